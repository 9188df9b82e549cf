# Qwen3.8-27B (AutoRound INT4) on two RTX 3090s, for agents, with thinking and the prefix cache.
# Not run on a GPU: docs/deployment.md says how to confirm it.
#   docker compose -f deploy/qwen3.8.yaml up --build
name: hermes-xml

services:
  vllm:
    extends:
      file: compose.yaml
      service: vllm
    build:
      args:
        # The version that club-3090 runs this model on.
        VLLM_VERSION: ${VLLM_VERSION:-0.33.0}
    command:
      - Frozenlock/Qwen3.8-27B-int4-AutoRound
      - --served-model-name=qwen3.8-27b
      - --enable-auto-tool-choice
      - --tool-call-parser=hermes_xml
      - --reasoning-parser=hermes_xml
      - --quantization=auto_round
      - --dtype=bfloat16
      - --tensor-parallel-size=2
      - --disable-custom-all-reduce
      - --kv-cache-dtype=fp8_e4m3
      - --max-model-len=131072
      - --max-num-seqs=2
      - --max-num-batched-tokens=8192
      # Add no MTP beside this: on an unpatched vLLM it can corrupt the cache.
      - --enable-prefix-caching
      # The template's own default, xhigh, tells the model to think at length. A request may set its own.
      - '--default-chat-template-kwargs={"enable_thinking":true,"reasoning_effort":"medium"}'
      - '--override-generation-config={"temperature":1.0,"top_p":0.95,"top_k":20}'
      - --host=0.0.0.0

volumes:
  compiled:
  captures:
