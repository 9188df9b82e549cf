# vLLM's own image with the plugin installed. Build it from the root of the repository:
#   docker build -f deploy/Dockerfile -t hermes-xml .
ARG VLLM_VERSION=0.36.0
FROM vllm/vllm-openai:v${VLLM_VERSION}

COPY pyproject.toml README.md LICENSE /tmp/hermes-xml/
COPY cli /tmp/hermes-xml/cli
COPY grammar /tmp/hermes-xml/grammar
COPY logits /tmp/hermes-xml/logits
COPY parsing /tmp/hermes-xml/parsing
COPY protocol /tmp/hermes-xml/protocol
COPY server /tmp/hermes-xml/server
# The package itself, which links to the folders above.
COPY src /tmp/hermes-xml/src
RUN export UV_NO_CACHE=1 UV_PYTHON="$(command -v python3)" && cd /tmp/hermes-xml \
    && uv pip install . && hermes-xml upgrade-xgrammar \
    && rm -rf /tmp/hermes-xml

# For a model whose own template was replaced: --chat-template /etc/hermes-xml/chat_template.jinja
COPY grammar/chat_template.jinja /etc/hermes-xml/

ENTRYPOINT ["vllm", "serve"]
