# Carnice-V2-27b on two RTX 3090s, for agents: the prefix cache in place of MTP.
# Not run on a GPU: docs/deployment.md says how to confirm it.
#   docker compose -f deploy/agents.yaml up --build
name: hermes-xml

services:
  vllm:
    extends:
      file: compose.yaml
      service: vllm
    command:
      - wasifb/Carnice_V2_27B_INT4_BF16MTP
      - --served-model-name=carnice
      - --tokenizer=Qwen/Qwen3.6-27B
      - --enable-auto-tool-choice
      - --tool-call-parser=hermes_xml
      - --reasoning-parser=hermes_xml
      - --quantization=auto_round
      - --dtype=float16
      - --tensor-parallel-size=2
      - --disable-custom-all-reduce
      - --kv-cache-dtype=fp8_e4m3
      - --max-model-len=131072
      - --max-num-seqs=2
      - --max-num-batched-tokens=8192
      # Add no MTP beside this: on an unpatched vLLM it can corrupt the cache.
      - --enable-prefix-caching
      - '--default-chat-template-kwargs={"enable_thinking":false}'
      - '--override-generation-config={"temperature":0.6}'
      - --host=0.0.0.0

volumes:
  compiled:
  captures:
