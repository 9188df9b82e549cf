# Carnice-V2-27b on one RTX 3090, for agents: text only, and one request at a time.
# Not run on a GPU: docs/deployment.md says how to confirm it.
#   docker compose -f deploy/one-card.yaml up --build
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
      - --language-model-only
      - --kv-cache-dtype=fp8_e4m3
      # Hermes Agent refuses a context under 64,000.
      - --max-model-len=65536
      - --max-num-seqs=1
      - --max-num-batched-tokens=2048
      - --gpu-memory-utilization=0.95
      - --enable-prefix-caching
      - '--default-chat-template-kwargs={"enable_thinking":false}'
      - '--override-generation-config={"temperature":0.6}'
      - --host=0.0.0.0

volumes:
  compiled:
  captures:
