"""TopoGPT2 as one would write it in PyTorch: f32, a KV cache, and only the chosen experts."""

import math

import torch
from topogpt2 import Shape, hamilton
from torch import Tensor
from torch.nn import functional


class TopoGPT2:
    def __init__(self, shape: Shape, weights: dict[str, Tensor]) -> None:
        self.shape, self.w, self.position = shape, weights, 0
        self.cache = torch.zeros(shape.layers, 2, shape.heads, 256, shape.hidden // shape.heads)
        self.kernels = {
            name.replace(".kr_", "."): torch.complex(real, weights[name.replace(".kr_", ".ki_")])
            for name, real in weights.items()
            if ".kr_" in name
        }

    def norm(self, name: str, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape, self.w[f"{name}.weight"], 1e-6)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.w[f"{name}.weight"], self.w.get(f"{name}.bias"))

    def quaternion_linear(self, name: str, x: Tensor) -> Tensor:
        terms = [[self.linear(f"{name}.W{c}", part) for part in x.chunk(4, -1)] for c in "wxyz"]
        return torch.cat(hamilton(terms), -1) + self.w[f"{name}.bias"]

    def attention(self, name: str, x: Tensor, cache: Tensor) -> Tensor:
        q, k, v = (self.linear(f"{name}.{c}_proj", x).view(self.shape.heads, -1) for c in "qkv")
        angles = (self.position * self.w[f"{name}.rope.inv_freq"]).repeat(2)
        half = q.shape[1] // 2
        q, k = (h * angles.cos() + torch.cat([-h[:, half:], h[:, :half]], 1) * angles.sin() for h in (q, k))
        cache[:, :, self.position] = torch.stack([k, v])
        q = q[:, None] / self.w[f"{name}.temperature"].abs()
        mixed = functional.scaled_dot_product_attention(q, *cache[:, :, : self.position + 1])
        return self.linear(f"{name}.o_proj", mixed.flatten())

    def experts(self, name: str, x: Tensor) -> Tensor:
        scores, chosen = self.linear(f"{name}.router", x).topk(2)
        total = torch.zeros_like(x)
        for share, index in zip(scores.softmax(0), chosen.tolist(), strict=True):
            gate, up, down = (f"{name}.experts.{index}.{part}_proj" for part in ("gate", "up", "down"))
            total += share * self.linear(down, functional.silu(self.linear(gate, x)) * self.linear(up, x))
        return total

    def spectral(self, name: str, grid: Tensor) -> Tensor:
        parts = torch.fft.rfft2(grid, dim=(0, 1)).chunk(4, -1)
        terms = [
            [torch.einsum("mofg,fgm->fgo", self.kernels[f"{name}.{c}"], p) for p in parts] for c in "wxyz"
        ]
        return functional.gelu(torch.fft.irfft2(torch.cat(hamilton(terms), -1), grid.shape[:2], dim=(0, 1)))

    def messages(self, name: str, grid: Tensor) -> Tensor:
        padded = functional.pad(grid, (0, 0, 0, 0, 1, 1))
        sent = torch.stack([grid.roll(1, 1), grid.roll(-1, 1), padded[:-2], padded[2:]])
        edges = functional.normalize(self.w[f"{name}.edge_quat"]).T[..., None, None, None]
        terms = [[p * sent[..., c::4] for c in range(4)] for p in edges]
        return grid + torch.stack(hamilton(terms), -1).sum(0).view(grid.shape)

    def torus(self, name: str, x: Tensor) -> Tensor:
        rings, angles = self.shape.rings, self.shape.angles
        features = functional.gelu(self.quaternion_linear(f"{name}.torus_proj.0", x))
        place = math.pi * (self.linear(f"{name}.torus_proj.2", features).tanh() + 1) / 2
        around, across = (
            (place[i] - math.pi * torch.arange(n) / n).sin() ** 2 for i, n in enumerate((angles, rings))
        )
        weights = (-(across[:, None] + around).flatten() / 0.3).softmax(0)
        grid = (weights[:, None] * (self.w[f"{name}.node_embed"] + x)).view(rings, angles, -1)
        for layer in range(2):
            grid = self.spectral(f"{name}.spectral_ae.torus_spectral.{layer}", grid)
        nodes = self.quaternion_linear(f"{name}.node_net", self.messages(name, grid).flatten(0, 1))
        return self.linear(
            f"{name}.readout.2", functional.gelu(self.linear(f"{name}.readout.0", weights @ nodes))
        )

    def step(self, token: int) -> Tensor:
        x = self.w["token_embed.weight"][token]
        for i, cache in enumerate(self.cache):
            x = x + self.attention(f"layers.{i}.attn", self.norm(f"layers.{i}.norm1", x), cache)
            u = self.norm(f"layers.{i}.norm2", x)
            x = (
                x
                + self.torus(f"layers.{i}.topo_brain.shared_expert", u)
                + self.experts(f"layers.{i}.topo_brain", u)
            )
        self.position += 1
        return self.linear("token_embed", self.norm("final_norm", x))
