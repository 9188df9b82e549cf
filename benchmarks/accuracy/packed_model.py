"""A transformers model that reads many sequences in one pass, with no padding, and computes no token twice.

On a CPU, a pass for one token costs as much as a pass for ten, and transformers' own cache would copy the examples'
keys for every row at every step.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM

from hermes_xml.cli.errors import CommandError

Tokens = tuple[int, ...]

_ATTENTION = "hermes_xml_packed"
_PLAIN_ATTENTION_MODELS = ("llama", "qwen2", "qwen3")


@dataclass
class Context:
    """Tokens that follow the shared prefix, and each layer's keys and values for the first `computed` of them."""

    tokens: Tokens
    computed: int = 0
    layers: dict[int, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)

    def branch(self, tokens: Tokens) -> "Context":
        """A context for `tokens` that keeps what this one has computed of them. Their last is always left to do."""
        limit = min(self.computed, len(tokens) - 1)
        shared = next((index for index in range(limit) if tokens[index] != self.tokens[index]), limit)
        layers = {layer: (keys[:, :shared], values[:, :shared]) for layer, (keys, values) in self.layers.items()}
        return Context(tokens, shared, layers)

    @property
    def pending(self) -> Tokens:
        return self.tokens[self.computed :]


class PackedModel:
    """Every sequence follows `prefix`, which is read once."""

    def __init__(self, folder: str, prefix: Tokens) -> None:
        AttentionInterface.register(_ATTENTION, _attention)
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation=_ATTENTION)
        if self._model.config.model_type not in _PLAIN_ATTENTION_MODELS:
            raise CommandError(f"cannot run a {self._model.config.model_type} model here: serve it, and give the URL")
        self._prefix = Context(())
        prefix_context = Context(prefix)
        self.read([prefix_context])
        self._prefix = prefix_context

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def read(self, contexts: list[Context]) -> torch.Tensor:
        """Compute each context's pending tokens, and return a row of next-token logits for each."""
        start = len(self._prefix.tokens)
        positions = [start + index for each in contexts for index in range(each.computed, len(each.tokens))]
        output = self._model(
            input_ids=torch.tensor([[token for context in contexts for token in context.pending]]),
            position_ids=torch.tensor([positions]),
            logits_to_keep=torch.tensor([len(context.pending) for context in contexts]).cumsum(0) - 1,
            use_cache=False,
            contexts=contexts,
            prefix=self._prefix,
        )
        for context in contexts:
            context.computed = len(context.tokens)
        return output.logits[0]


def _attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """transformers' attention interface. The one row of the batch holds the contexts' pending tokens, end to end."""
    layer, contexts = module.layer_idx, options["contexts"]
    shared = options["prefix"].layers.get(layer)
    sizes = [len(context.pending) for context in contexts]
    pieces = (tensor[0].split(sizes, dim=1) for tensor in (query * options["scaling"], key, value))
    outputs = []
    for context, queries, keys, values in zip(contexts, *pieces, strict=True):
        if layer in context.layers:
            old_keys, old_values = context.layers[layer]
            keys, values = torch.cat([old_keys, keys], dim=1), torch.cat([old_values, values], dim=1)
        context.layers[layer] = keys, values
        outputs.append(_attend(queries, shared or (keys[:, :0], values[:, :0]), (keys, values)))
    return torch.cat(outputs, dim=1).transpose(0, 1).unsqueeze(0), None


def _attend(
    queries: torch.Tensor, shared: tuple[torch.Tensor, torch.Tensor], own: tuple[torch.Tensor, torch.Tensor]
) -> torch.Tensor:
    """The queries see all of the shared keys, and their own up to themselves. Shapes are (heads, tokens, width)."""
    heads, count, width = queries.shape
    (shared_keys, shared_values), (keys, values) = shared, own
    key_heads, length, _ = keys.shape
    grouped = queries.reshape(key_heads, -1, width)
    own_scores = grouped @ keys.mT
    if count > 1:
        future = torch.ones(count, length, dtype=torch.bool).triu(length - count + 1)
        own_scores.masked_fill_(future.repeat(heads // key_heads, 1), -torch.inf)
    weights = torch.cat([grouped @ shared_keys.mT, own_scores], dim=-1).softmax(dim=-1)
    mixed = weights[..., :-length] @ shared_values + weights[..., -length:] @ values
    return mixed.reshape(heads, count, width)
