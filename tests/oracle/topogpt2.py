"""TopoGPT2 in float64 NumPy, with a library's Fourier transforms and no shortcuts.

`record` writes testdata/models/topogpt2. `check` compares qrun with this at the `small` preset.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from converted import ENCODINGS, Converted
from safetensors.numpy import save_file

Array: TypeAlias = np.ndarray
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Shape:
    vocab: int
    hidden: int
    inner: int
    layers: int
    heads: int
    kv_heads: int
    rings: int = 2
    angles: int = 4
    experts: int = 4


SMALL = Shape(50257, 256, 344, 6, 8, 8)
TINY = Shape(67, 48, 40, 2, 4, 2, rings=3, experts=3)


def layer_shapes(s: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    d, side, keys = s.hidden, s.hidden // 4, s.hidden // s.heads * s.kv_heads
    yield from {
        "norm1.weight": (d,),
        "norm2.weight": (d,),
        "topo_brain.router.weight": (s.experts, d),
    }.items()
    yield from (
        (f"attn.{name}_proj.weight", (rows, d)) for name, rows in zip("qkvo", (d, keys, keys, d), strict=True)
    )
    for expert in range(s.experts):
        for name, shape in (("gate", (s.inner, d)), ("up", (s.inner, d)), ("down", (d, s.inner))):
            yield f"topo_brain.experts.{expert}.{name}_proj.weight", shape
    torus: dict[str, tuple[int, ...]] = {"node_embed": (s.rings * s.angles, d), "edge_quat": (4, 4)}
    for name, rows, cols in (("torus_proj.2", 4, d), ("readout.0", 2 * d, d), ("readout.2", d, 2 * d)):
        torus |= {f"{name}.weight": (rows, cols), f"{name}.bias": (rows,)}
    for name in ("torus_proj.0", "node_net"):
        torus |= {f"{name}.W{c}.weight": (side, side) for c in "wxyz"} | {f"{name}.bias": (d,)}
    for kernel in (f"{layer}.k{part}_{c}" for layer in range(2) for part in "ri" for c in "wxyz"):
        torus[f"spectral_ae.torus_spectral.{kernel}"] = (side, side, s.rings, s.angles // 2 + 1)
    torus["spectral_ae.enc_kr"] = (3,)  # only for training
    yield from ((f"topo_brain.shared_expert.{name}", shape) for name, shape in torus.items())


def random_weights(s: Shape, rng: np.random.Generator) -> dict[str, Array]:
    """Large enough that the torus matters as much as the experts."""
    shapes: dict[str, tuple[int, ...]] = {
        "token_embed.weight": (s.vocab, s.hidden),
        "final_norm.weight": (s.hidden,),
    }
    shapes |= {f"layers.{i}.{name}": shape for i in range(s.layers) for name, shape in layer_shapes(s)}
    weights = {}
    for name, shape in shapes.items():
        spread = (
            0.3
            if len(shape) == 1
            else 0.7
            if "embed" in name
            else s.hidden**-0.5 * (2 if len(shape) == 4 else 1)
        )
        weights[name] = (rng.normal(0, spread, shape) + ("norm" in name)).astype(np.float32)
    head = s.hidden // s.heads
    for i in range(s.layers):
        weights[f"layers.{i}.attn.temperature"] = np.array(-0.7 - 0.5 * i, np.float32)
        weights[f"layers.{i}.attn.rope.inv_freq"] = (1e4 ** -(np.arange(0, head, 2) / head)).astype(
            np.float32
        )
        weights[f"layers.{i}.topo_brain.shared_expert.edges_i"] = np.arange(4)
    return weights


def gelu(x: Array) -> Array:
    return np.asarray(x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def hamilton(t: list[list[Array]]) -> list[Array]:
    """t[i][j] is component i of the left factor times component j of the right one."""
    return [
        t[0][0] - t[1][1] - t[2][2] - t[3][3],
        t[0][1] + t[1][0] + t[2][3] - t[3][2],
        t[0][2] - t[1][3] + t[2][0] + t[3][1],
        t[0][3] + t[1][2] - t[2][1] + t[3][0],
    ]


@dataclass(frozen=True)
class Reference:
    shape: Shape
    weights: Mapping[str, Array]
    prefix: str = ""

    def __getitem__(self, name: str) -> Array:
        return self.weights[self.prefix + name].astype(np.float64)

    def at(self, module: str) -> "Reference":
        return Reference(self.shape, self.weights, f"{self.prefix}{module}.")

    def norm(self, x: Array) -> Array:
        return np.asarray(self["weight"] * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))

    def linear(self, x: Array) -> Array:
        return np.asarray(
            x @ self["weight"].T + (self["bias"] if f"{self.prefix}bias" in self.weights else 0)
        )

    def quaternion_linear(self, x: Array) -> Array:
        terms = [[self.at(f"W{c}").linear(part) for part in np.split(x, 4, -1)] for c in "wxyz"]
        return np.asarray(np.concatenate(hamilton(terms), -1) + self["bias"])

    def attention(self, x: Array) -> Array:
        tokens, dim = len(x), self.shape.hidden // self.shape.heads
        q, k, v = (self.at(f"{name}_proj").linear(x).reshape(tokens, -1, dim) for name in "qkv")
        turn = np.exp(1j * np.outer(np.arange(tokens), 1e4 ** -(np.arange(0, dim, 2) / dim)))[:, None]
        q, k = ((h[..., : dim // 2] + 1j * h[..., dim // 2 :]) * turn for h in (q, k))
        k, v = (h.repeat(self.shape.heads // self.shape.kv_heads, 1) for h in (k, v))
        scores = np.einsum("thd,shd->hts", q, k.conj()).real / (math.sqrt(dim) * abs(self["temperature"]))
        mixed = np.einsum("hts,shd->thd", softmax(np.where(np.tri(tokens), scores, -np.inf)), v)
        return self.at("o_proj").linear(mixed.reshape(tokens, -1))

    def experts(self, x: Array) -> Array:
        shares = softmax(self.at("router").linear(x))
        shares *= shares >= np.sort(shares)[:, [-2]]
        total = np.zeros_like(x)
        for index, share in enumerate((shares / shares.sum(-1, keepdims=True)).T):
            gate, up, down = (self.at(f"experts.{index}.{name}_proj") for name in ("gate", "up", "down"))
            total += share[:, None] * down.linear(
                gate.linear(x) / (1 + np.exp(-gate.linear(x))) * up.linear(x)
            )
        return total

    def kernel(self, name: str) -> Array:
        """As [in, out, ring, angle]; a converted one is [ring and angle and out, in]."""
        stored, side = self[name], self.shape.hidden // 4
        return (
            stored
            if stored.ndim == 4
            else stored.reshape(self.shape.rings, -1, side, side).transpose(3, 2, 0, 1)
        )

    def spectral(self, grid: Array) -> Array:
        parts = np.split(np.fft.rfft2(grid, axes=(1, 2)), 4, -1)
        kernels = (self.kernel(f"kr_{c}") + 1j * self.kernel(f"ki_{c}") for c in "wxyz")
        terms = [[np.einsum("mofg,tfgm->tfgo", kernel, part) for part in parts] for kernel in kernels]
        return gelu(np.fft.irfft2(np.concatenate(hamilton(terms), -1), grid.shape[1:3], axes=(1, 2)))

    def messages(self, grid: Array) -> Array:
        padded = np.pad(grid, ((0, 0), (1, 1), (0, 0), (0, 0)))
        senders = (np.roll(grid, 1, 2), np.roll(grid, -1, 2), padded[:, :-2], padded[:, 2:])
        total = grid.copy()
        for edge, sent in zip(self["edge_quat"], senders, strict=True):
            terms = [[p * sent[..., c::4] for c in range(4)] for p in edge / (np.linalg.norm(edge) + 1e-8)]
            total += np.stack(hamilton(terms), -1).reshape(grid.shape)
        return total

    def torus(self, x: Array) -> Array:
        rings, angles = self.shape.rings, self.shape.angles
        place = np.pi * np.tanh(
            self.at("torus_proj.2").linear(gelu(self.at("torus_proj.0").quaternion_linear(x)))
        )
        around, across = (
            np.sin((place[:, [i]] + np.pi - 2 * np.pi * np.arange(n) / n) / 2) ** 2
            for i, n in enumerate((angles, rings))
        )
        weights = softmax(-(across[:, :, None] + around[:, None]).reshape(len(x), -1) / 0.3)
        grid = (weights[..., None] * (self["node_embed"] + x[:, None])).reshape(len(x), rings, angles, -1)
        for layer in range(2):
            grid = self.at(f"spectral_ae.torus_spectral.{layer}").spectral(grid)
        nodes = self.at("node_net").quaternion_linear(self.messages(grid)).reshape(*weights.shape, -1)
        return self.at("readout.2").linear(
            gelu(self.at("readout.0").linear(np.einsum("tn,tnd->td", weights, nodes)))
        )

    def logits(self, ids: Array) -> Array:
        x = self["token_embed.weight"][ids]
        for layer in (self.at(f"layers.{i}") for i in range(self.shape.layers)):
            x = x + layer.at("attn").attention(layer.at("norm1").norm(x))
            u = layer.at("norm2").norm(x)
            x = x + layer.at("topo_brain.shared_expert").torus(u) + layer.at("topo_brain").experts(u)
        return self.at("token_embed").linear(self.at("final_norm").norm(x))


def record() -> None:
    directory = Path(__file__).resolve().parents[2] / "testdata" / "models" / "topogpt2"
    directory.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    weights = {
        name: w.astype(np.float16) if w.dtype.kind == "f" else w
        for name, w in random_weights(TINY, rng).items()
    }
    ids = rng.integers(TINY.vocab, size=40, dtype=np.int32)
    save_file(weights, directory / "model.safetensors")
    logits = Reference(TINY, weights).logits(ids).astype(np.float32)
    save_file({"ids": ids, "logits": logits}, directory / "expected.safetensors")


def check(programs: Path, scratch: Path) -> Iterator[tuple[str, float]]:
    """The checkpoint, and each type against its own decoded weights."""
    rng = np.random.default_rng(1)
    weights, ids = random_weights(SMALL, rng), rng.integers(SMALL.vocab, size=16)
    save_file(weights, scratch / "model.safetensors")
    for kind in ("checkpoint", *ENCODINGS):
        model = scratch if kind == "checkpoint" else scratch / "out"
        if model != scratch:
            convert = [
                str(programs / "qquant"),
                "convert",
                str(scratch),
                "-o",
                str(model),
                "-t",
                kind,
                "--force",
            ]
            subprocess.run(convert, check=True, capture_output=True)
        expected = Reference(SMALL, weights if model == scratch else Converted(model)).logits(ids)
        options = ["--ids", ",".join(map(str, ids)), "--prefill=13", "--activations=f32", "--kv=f32"]
        logits = np.array(json.loads(subprocess.check_output([programs / "qrun", "logits", model, *options])))
        yield kind, float(np.abs(logits - expected).max() / np.abs(expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    arguments = parser.parse_args()
    if arguments.action == "record":
        record()
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        errors = dict(check(arguments.bin, Path(scratch)))
    for kind, error in errors.items():
        print(f"{'passed' if error <= TOLERANCE else 'failed'} TopoGPT2 small, {kind}: {error:.1e}")
    return int(not all(error <= TOLERANCE for error in errors.values()))


if __name__ == "__main__":
    sys.exit(main())
