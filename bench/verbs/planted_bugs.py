"""Three real models, and the mistakes that people make when they port one."""

# ruff: noqa: E501

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

# The second is padded, so that the mask of an encoder matters.
TEXTS = [
    "The harbour froze in 1947, and for six weeks the ferries stood still in the ice.",
    "Nobody crossed on foot.",
]

Plant = Callable[[Any], object]
"""Changes the module that it is given. It replaces attributes, and writes into no tensor."""


@dataclass(frozen=True)
class Bug:
    kind: str
    module: str
    """Where it is planted, and so the one to be named."""
    what: str
    plant: Plant


@dataclass(frozen=True)
class Subject:
    name: str
    loader: Any
    texts: int
    bugs: list[Bug]

    def load(self, dtype: torch.dtype, attention: str) -> Any:
        return self.loader.from_pretrained(self.name, dtype=dtype, attn_implementation=attention)

    def inputs(self) -> dict[str, Any]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
        return dict(tokenizer(TEXTS[: self.texts], padding=self.texts > 1, return_tensors="pt"))


def sets(attribute: str, change: Callable[[Any], Any]) -> Plant:
    return lambda module: setattr(module, attribute, change(getattr(module, attribute)))


def weight(change: Callable[[torch.Tensor], torch.Tensor], name: str = "weight") -> Plant:
    return sets(name, lambda old: torch.nn.Parameter(change(old.detach()).contiguous()))


def computes(function: Callable[[torch.Tensor], torch.Tensor]) -> Plant:
    return sets("forward", lambda _: function)


def alters(keyword: str, change: Callable[[Any, torch.Tensor], Any]) -> Plant:
    """The module's own code gets an argument wrong. `change` also has the hidden states."""

    def wrap(forward: Any) -> Any:
        def altered(hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            kwargs[keyword] = change(kwargs.get(keyword), hidden_states)
            return forward(hidden_states, *args, **kwargs)

        return altered

    return sets("forward", wrap)


def sees_ahead(count: int) -> Plant:
    def mask(_: object, hidden: torch.Tensor) -> torch.Tensor:
        length = hidden.shape[1]
        return hidden.new_full((1, 1, length, length), -torch.inf).triu(1 + count)

    return alters("attention_mask", mask)


def swaps_heads(size: int, axis: int = 0) -> Plant:
    def swap(old: torch.Tensor) -> torch.Tensor:
        first, second, *rest = old.split(size, axis)
        return torch.cat([second, first, *rest], axis)

    return weight(swap)


def interleaved(tables: Any, _: object) -> Any:
    return tuple(one[..., : one.shape[-1] // 2].repeat_interleave(2, -1) for one in tables)


def quick_gelu(x: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(1.702 * x)


def times(factor: float) -> Plant:
    return sets("scaling", lambda old: old * factor)


def epsilon(value: float, attribute: str = "eps") -> Plant:
    return sets(attribute, lambda _: value)


GELU, RELU = computes(torch.nn.functional.gelu), computes(torch.relu)
TANH_GELU = computes(lambda x: torch.nn.functional.gelu(x, approximate="tanh"))
TRANSPOSED, NO_BIAS = weight(torch.t), weight(torch.zeros_like, "bias")
ROUNDED_ROPE = sets("inv_freq", lambda old: old.bfloat16().float())
SMALL_BASE = sets("inv_freq", lambda old: old**0.8)

# fmt: off
SUBJECTS = [
    Subject("HuggingFaceTB/SmolLM2-135M", transformers.AutoModelForCausalLM, 1, [
        Bug("activation", "model.layers.7.mlp.act_fn", "GELU for SiLU", GELU),
        Bug("epsilon", "model.layers.0.input_layernorm", "1e-6 for 1e-5", epsilon(1e-6, "variance_epsilon")),
        Bug("epsilon", "model.layers.2.post_attention_layernorm", "1e-2 for 1e-5", epsilon(1e-2, "variance_epsilon")),
        Bug("scale", "model.layers.12.self_attn", "5% more", times(1.05)),
        Bug("scale", "model.layers.25.self_attn", "none", times(8)),
        Bug("mask", "model.layers.9.self_attn", "sees one token ahead", sees_ahead(1)),
        Bug("RoPE", "model.rotary_emb", "base 10,000 for 100,000", SMALL_BASE),
        Bug("RoPE", "model.rotary_emb", "frequencies in bfloat16", ROUNDED_ROPE),
        Bug("RoPE", "model.layers.15.self_attn", "interleaved", alters("position_embeddings", interleaved)),
        Bug("transposed weight", "model.layers.20.self_attn.o_proj", "", TRANSPOSED),
        Bug("transposed weight", "model.layers.4.self_attn.q_proj", "", TRANSPOSED),
        Bug("swapped heads", "model.layers.17.self_attn.k_proj", "", swaps_heads(64)),
    ]),
    Subject("distilbert/distilgpt2", transformers.AutoModelForCausalLM, 1, [
        Bug("activation", "transformer.h.2.mlp.act", "ReLU for GELU", RELU),
        Bug("activation", "transformer.h.4.mlp.act", "exact GELU for tanh", GELU),
        Bug("activation", "transformer.h.1.mlp.act", "quick GELU", computes(quick_gelu)),
        Bug("epsilon", "transformer.h.0.ln_1", "1e-3 for 1e-5", epsilon(1e-3)),
        Bug("epsilon", "transformer.h.3.ln_2", "1e-12 for 1e-5", epsilon(1e-12)),
        Bug("scale", "transformer.h.3.attn", "5% more", times(1.05)),
        Bug("scale", "transformer.h.1.attn", "also by the layer's number", times(1 / 2)),
        Bug("mask", "transformer.h.4.attn", "not causal", sees_ahead(1000)),
        Bug("transposed weight", "transformer.h.2.attn.c_proj", "", TRANSPOSED),
        Bug("swapped heads", "transformer.h.5.attn.c_attn", "", swaps_heads(64, axis=1)),
        Bug("lost bias", "transformer.h.3.mlp.c_proj", "", NO_BIAS),
        Bug("lost bias", "transformer.h.5.ln_1", "", NO_BIAS),
    ]),
    Subject("sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel, 2, [
        Bug("activation", "encoder.layer.3.intermediate.intermediate_act_fn", "ReLU for GELU", RELU),
        Bug("activation", "encoder.layer.1.intermediate.intermediate_act_fn", "tanh GELU for exact", TANH_GELU),
        Bug("epsilon", "embeddings.LayerNorm", "1e-5 for 1e-12", epsilon(1e-5)),
        Bug("epsilon", "embeddings.LayerNorm", "1e-3 for 1e-12", epsilon(1e-3)),
        Bug("scale", "encoder.layer.2.attention.self", "5% more", times(1.05)),
        Bug("scale", "encoder.layer.5.attention.self", "by the model's width", times(12**-0.5)),
        Bug("mask", "encoder.layer.1.attention.self", "sees the padding", alters("attention_mask", lambda *_: None)),
        Bug("mask", "encoder.layer.4.attention.self", "causal", sees_ahead(0)),
        Bug("transposed weight", "encoder.layer.0.attention.self.value", "", TRANSPOSED),
        Bug("swapped heads", "encoder.layer.3.attention.self.query", "", swaps_heads(32)),
        Bug("lost bias", "encoder.layer.4.attention.output.dense", "", NO_BIAS),
        Bug("lost bias", "encoder.layer.2.intermediate.dense", "", NO_BIAS),
    ]),
]
# fmt: on
