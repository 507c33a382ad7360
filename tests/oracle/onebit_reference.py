"""The 1bitLLM variant of BitNet b1.58 in NumPy, since transformers has no class for it."""

import json
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Array: TypeAlias = NDArray[np.float64]


def ternarize(weight: Array) -> Array:
    scale = max(np.abs(weight).mean(), 1e-5)
    return np.clip(np.rint(weight / scale), -1, 1) * scale


def round_per_token(x: Array) -> Array:
    scale = 127 / np.maximum(np.abs(x).max(axis=-1, keepdims=True), 1e-5)
    return np.clip(np.rint(x * scale), -128, 127) / scale


class OneBitModel:
    """A checkpoint with tied embeddings and as many key heads as query heads, as all of 1bitLLM's have."""

    def __init__(self, directory: Path) -> None:
        self.config = json.loads((directory / "config.json").read_text())
        stored = load_file(directory / "model.safetensors")
        self.weights = {name: weight.astype(np.float64) for name, weight in stored.items()}

    def norm(self, name: str, x: Array) -> Array:
        mean_square = (x * x).mean(axis=-1, keepdims=True)
        return x / np.sqrt(mean_square + self.config["rms_norm_eps"]) * self.weights[f"{name}.weight"]

    def project(self, name: str, x: Array) -> Array:
        return round_per_token(x) @ ternarize(self.weights[f"{name}.weight"]).T

    def heads(self, name: str, x: Array) -> Array:
        """Returns a projection as [head, token, dimension]."""
        return self.project(name, x).reshape(len(x), self.config["num_attention_heads"], -1).swapaxes(0, 1)

    def rotate(self, x: Array) -> Array:
        _, tokens, size = x.shape
        angles = np.outer(np.arange(tokens), self.config["rope_theta"] ** (-np.arange(0, size, 2) / size))
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], axis=-1)

    def attention(self, name: str, x: Array) -> Array:
        q, k, v = (self.heads(f"{name}.{part}_proj", x) for part in "qkv")
        scores = self.rotate(q) @ self.rotate(k).swapaxes(1, 2) / np.sqrt(q.shape[-1])
        shares = np.tril(np.exp(scores))
        mixed = (shares / shares.sum(axis=-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        return self.project(f"{name}.o_proj", self.norm(f"{name}.inner_attn_ln", mixed))

    def mlp(self, name: str, x: Array) -> Array:
        gate = self.project(f"{name}.gate_proj", x)
        hidden = gate / (1 + np.exp(-gate)) * self.project(f"{name}.up_proj", x)
        return self.project(f"{name}.down_proj", self.norm(f"{name}.ffn_layernorm", hidden))

    def logits(self, ids: list[int]) -> Array:
        embedding = self.weights["model.embed_tokens.weight"]
        x = embedding[ids]
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            x = x + self.attention(f"{layer}.self_attn", self.norm(f"{layer}.input_layernorm", x))
            x = x + self.mlp(f"{layer}.mlp", self.norm(f"{layer}.post_attention_layernorm", x))
        return self.norm("model.norm", x) @ embedding.T
