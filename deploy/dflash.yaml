# Qwen3.8-27B (AutoRound INT4) on one RTX 3090, with DFlash's seven drafts: text only, and one request at a time.
# Not run on a GPU: docs/deployment.md says how to confirm it.
#   docker compose -f deploy/dflash.yaml up --build
name: hermes-xml

services:
  vllm:
    extends:
      file: compose.yaml
      service: vllm
    command:
      - Frozenlock/Qwen3.8-27B-int4-AutoRound
      - --served-model-name=qwen3.8-27b
      - --enable-auto-tool-choice
      - --tool-call-parser=hermes_xml
      - --reasoning-parser=hermes_xml
      - --quantization=auto_round
      - --dtype=bfloat16
      - --language-model-only
      # The drafter in 4 bits takes 1.2 GB, and the original 3.9. An unpatched vLLM 0.33 cannot load it: keep to 0.36.
      # It was trained for seven drafts. Sampled drafts are accepted more often than greedy ones, vLLM's default.
      - '--speculative-config={"method":"dflash","model":"syvai/Qwen3.8-27B-DFlash2-W4A16","num_speculative_tokens":7,"draft_sample_method":"probabilistic"}'
      # Those who run drafts beside the prefix cache patch vLLM, and this image does not.
      - --no-enable-prefix-caching
      # The weights take 18 GiB. The cache needs 2 for the context, and nearly 1 for a recurrent state for each draft.
      # It is set in bytes because vLLM's own estimate of what is left can differ by 1 GiB between starts.
      - --kv-cache-memory-bytes=3G
      - --kv-cache-dtype=fp8_e4m3
      - --mamba-ssm-cache-dtype=float16
      # If memory runs out, lower this and the cache together. Hermes Agent refuses a context under 64,000.
      - --max-model-len=65536
      - --max-num-seqs=1
      - --max-num-batched-tokens=2048
      - '--default-chat-template-kwargs={"enable_thinking":true,"reasoning_effort":"medium"}'
      - '--override-generation-config={"temperature":1.0,"top_p":0.95,"top_k":20}'
      - --host=0.0.0.0

volumes:
  compiled:
  captures:
