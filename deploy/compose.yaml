# Carnice-V2-27b (AutoRound INT4) on two RTX 3090s, with MTP. The other recipes in this folder extend this one.
# Not run on a GPU: docs/deployment.md says how to confirm it.
#   docker compose -f deploy/compose.yaml up --build
name: hermes-xml

services:
  vllm:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        VLLM_VERSION: ${VLLM_VERSION:-0.36.0}
    command:
      - wasifb/Carnice_V2_27B_INT4_BF16MTP
      - --served-model-name=carnice
      # This copy of the model very likely ships a chat template that asks for JSON. The base model's asks for XML.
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
      # If a worker dies with Xid 13 or 31, take agents.yaml, which has no MTP.
      - '--speculative-config={"method":"mtp","num_speculative_tokens":3}'
      # MTP can corrupt a cached prefix, after which every call fails until a restart.
      - --no-enable-prefix-caching
      - '--default-chat-template-kwargs={"enable_thinking":false}'
      - '--override-generation-config={"temperature":0.6}'
      - --host=0.0.0.0
    ports:
      # This machine only. Set VLLM_API_KEY before you open it to others.
      - 127.0.0.1:8000:8000
    environment:
      # To save each failed turn, set this to /captures.
      - HERMES_XML_CAPTURE
      - HF_TOKEN
      - VLLM_API_KEY
      - VLLM_NO_USAGE_STATS=1
      # vLLM's Rust frontend cannot load a parser that is written in Python.
      - VLLM_USE_RUST_FRONTEND=0
      - PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
      - NCCL_CUMEM_ENABLE=0
      # For cards with no NVLink bridge.
      - NCCL_P2P_DISABLE=1
    volumes:
      - ${HF_HOME:-~/.cache/huggingface}:/root/.cache/huggingface
      - compiled:/root/.cache/vllm
      - captures:/captures
    ipc: host
    restart: unless-stopped
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
      start_period: 30m
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              # vLLM takes the first of them, as many as --tensor-parallel-size.
              count: all
              capabilities: [gpu]

volumes:
  compiled:
  captures:
