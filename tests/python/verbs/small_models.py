"""Models for the tests of `compare_models`, apart so that only those tests import PyTorch."""

import copy

import torch
from torch import nn

TOKENS = torch.arange(24)


class Does(nn.Module):
    """Its forward is `function(self, ...)`, and the keywords are its attributes."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


class Cache:
    def __init__(self):
        self.seen = {}

    def extended(self, key, x):
        self.seen[key] = torch.cat([self.seen[key], x]) if key in self.seen else x
        return self.seen[key]


class Attention(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)
        self.number, self.scale, self.is_fused = number, 1.0, False

    def forward(self, x, mask, cache):
        q, k, v = self.qkv(x).chunk(3, -1)
        if cache:
            k, v = cache.extended(("k", self.number), k), cache.extended(("v", self.number), v)
        if self.is_fused:
            y = nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=True, scale=self.scale
            )
            return self.out(y), None
        weights = (q @ k.T * self.scale + (0 if mask is None else mask)).softmax(-1)
        return self.out(weights @ v), weights


class Block(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.norm, self.attn = nn.LayerNorm(32), Attention(number)
        self.mlp = nn.Sequential(nn.Linear(32, 64), nn.ReLU(inplace=True), nn.Linear(64, 32))
        self.drop, self.share, self.forgets_mask = nn.Dropout(0.5), 1.0, False

    def forward(self, x, mask, cache):
        x = x + self.attn(self.norm(x), None if self.forgets_mask else mask, cache)[0]
        return self.share * x + self.drop(self.mlp(self.norm(x)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 32), nn.Linear(32, 50, bias=False)
        self.head.weight = self.embed.weight
        self.blocks = nn.ModuleList(map(Block, range(3)))

    def forward(self, tokens, cache=None):
        x, mask = self.embed(tokens), None
        if not self.blocks[0].attn.is_fused and not cache:
            mask = x.new_full((len(x), len(x)), torch.finfo(x.dtype).min).triu(1)
        for block in self.blocks:
            x = block(x, mask, cache)
        return {"logits": self.head(x)}


def ported(reference, dtype="bfloat16"):
    port = copy.deepcopy(reference)
    for module in port.modules():
        if not hasattr(module, "running_mean"):
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.to(getattr(torch, dtype))
    return port


def ending(port, reference):
    """A port and a reference of one layer, whose output goes through these two functions."""
    linear = nn.Linear(64, 64)
    return [
        Does(lambda m, x: m.end(m.linear(x)), linear=copy.deepcopy(linear), end=end)
        for end in (port, reference)
    ]


def fused(model):
    for block in model.blocks:
        block.attn.is_fused = True
    return model
