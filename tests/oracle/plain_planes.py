"""A writer, a reader and a forward pass for plain plane directories, in NumPy alone.

record         rewrites testdata/plain-planes/
transformers   compares this forward pass with transformers' Qwen2 on those directories (needs torch)
check          has qquant export converted models, and compares this forward pass on them with qrun's
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
RECORDINGS = TESTDATA / "plain-planes"
TOLERANCE = 1e-4  # of the largest logit, as in the suites
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"

Array = Any
Config = dict[str, Any]
Weights = dict[str, Array]


def file_of(directory: Path, tensor: str, extension: str) -> Path:
    return directory / f"{tensor.replace('.', '_')}.{extension}"


def write_planes(directory: Path, name: str, shape: list[int], rng: Any, dirty: bool) -> None:
    """Dirty planes have random padding, and hold some zeros as a bit set in both."""
    rows, cols = shape
    digits = rng.integers(-1, 2, shape)
    both = (digits == 0) & (rng.random(shape) < 0.5) & dirty
    for extension, bits in ("pos", digits > 0), ("neg", digits < 0):
        padding = (rng.random((rows, -cols % 64)) < 0.5) & dirty
        packed = np.packbits(np.hstack([bits | both, padding]), axis=1, bitorder="little")
        packed.tofile(file_of(directory, name, extension))
    (rng.uniform(0.6, 1.8, rows) / np.sqrt(cols)).astype("<f4").tofile(file_of(directory, name, "scales"))


def make_manifest(config: Config, head: str | None, without: list[str]) -> dict[str, Any]:
    hidden, inner, vocab = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    ternary = {}
    fp16 = {EMBEDDING: [vocab, hidden], "model.norm.weight": [hidden]}
    for i in range(config["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        for letter, rows in ("q", queries), ("k", keys), ("v", keys):
            ternary[f"{layer}.self_attn.{letter}_proj.weight"] = [rows, hidden]
            if f"{i}{letter}" not in without:
                fp16[f"{layer}.self_attn.{letter}_proj.bias"] = [rows]
        ternary[f"{layer}.self_attn.o_proj.weight"] = [hidden, queries]
        ternary[f"{layer}.mlp.gate_proj.weight"] = ternary[f"{layer}.mlp.up_proj.weight"] = [inner, hidden]
        ternary[f"{layer}.mlp.down_proj.weight"] = [hidden, inner]
        fp16[f"{layer}.input_layernorm.weight"] = fp16[f"{layer}.post_attention_layernorm.weight"] = [hidden]
    manifest = {"ternary": ternary, "fp16": fp16}
    if head:
        manifest[head][HEAD] = [vocab, hidden]
    return manifest


def write_directory(directory: Path, config: Config, manifest: dict[str, Any], rng: Any, dirty: bool) -> None:
    directory.mkdir(parents=True)
    (directory / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    (directory / "manifest.json").write_text(json.dumps(manifest) + "\n")
    for name, shape in manifest["ternary"].items():
        write_planes(directory, name, shape, rng, dirty)
    for name, shape in manifest["fp16"].items():
        values = rng.normal(1 if "norm" in name else 0, 0.4, shape)
        values.astype("<f2").tofile(file_of(directory, name, "fp16"))


def read_plane(path: Path, rows: int, cols: int) -> Array:
    words = np.fromfile(path, "<u8").reshape(rows, -(-cols // 64))
    columns = np.arange(cols)
    return (words[:, columns // 64] >> (columns % 64).astype(np.uint64) & np.uint64(1)).astype(np.float64)


def read_directory(directory: Path) -> tuple[Config, Weights]:
    manifest = json.loads((directory / "manifest.json").read_text())
    weights = {
        name: np.fromfile(file_of(directory, name, "fp16"), "<f2").reshape(shape).astype(np.float64)
        for name, shape in manifest["fp16"].items()
    }
    for name, (rows, cols) in manifest["ternary"].items():
        pos, neg = (read_plane(file_of(directory, name, plane), rows, cols) for plane in ("pos", "neg"))
        weights[name] = np.fromfile(file_of(directory, name, "scales"), "<f4").reshape(rows, 1) * (pos - neg)
    weights.setdefault(HEAD, weights[EMBEDDING])
    return json.loads((directory / "config.json").read_text()), weights


def rotate(x: Array, theta: float) -> Array:
    """RoPE on [heads, positions, size]."""
    half = x.shape[2] // 2
    angles = np.outer(np.arange(x.shape[1]), theta ** (-np.arange(half) / half))
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=2)


def attend(config: Config, q: Array, k: Array, v: Array) -> Array:
    tokens, size = len(q), config["head_dim"]
    q, k, v = (x.reshape(tokens, -1, size).transpose(1, 0, 2) for x in (q, k, v))
    k, v = (np.repeat(x, config["num_attention_heads"] // config["num_key_value_heads"], 0) for x in (k, v))
    scores = rotate(q, config["rope_theta"]) @ rotate(k, config["rope_theta"]).transpose(0, 2, 1) / size**0.5
    scores = np.where(np.tri(tokens, dtype=bool), scores, -np.inf)
    shares = np.exp(scores - scores.max(2, keepdims=True))
    return (shares / shares.sum(2, keepdims=True) @ v).transpose(1, 0, 2).reshape(tokens, -1)


def forward(directory: Path, ids: Array) -> Array:
    config, weights = read_directory(directory)

    def norm(x: Array, module: str) -> Array:
        return (
            weights[f"{module}.weight"] * x / np.sqrt((x * x).mean(1, keepdims=True) + config["rms_norm_eps"])
        )

    def project(x: Array, module: str) -> Array:
        return x @ weights[f"{module}.weight"].T + weights.get(f"{module}.bias", 0)

    x = weights[EMBEDDING][ids]
    for i in range(config["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        u = norm(x, f"{layer}.input_layernorm")
        q, k, v = (project(u, f"{layer}.self_attn.{letter}_proj") for letter in "qkv")
        x = x + project(attend(config, q, k, v), f"{layer}.self_attn.o_proj")
        u = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = project(u, f"{layer}.mlp.gate_proj"), project(u, f"{layer}.mlp.up_proj")
        x = x + project(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return project(norm(x, "model.norm"), "lm_head")


def write_expected(path: Path, ids: Array, logits: Array) -> None:
    save_file({"ids": ids.astype("<i4"), "logits": np.ascontiguousarray(logits, "<f4")}, path)


def make_config(hidden: int, inner: int, heads: int, kv_heads: int, head_dim: int, layers: int) -> Config:
    return {
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_dim,
        "num_hidden_layers": layers,
        "vocab_size": 53,
        "rope_theta": 500.0,
        "rms_norm_eps": 1e-3,
    }


def record() -> None:
    # Where a config speaks of tying or of a family, it contradicts the manifest, which must win.
    recipes = {
        "ternary-head": (
            make_config(70, 130, 4, 2, 18, 2) | {"tie_word_embeddings": True},
            "ternary",
            ["1v"],
        ),
        "fp16-head": (make_config(40, 64, 2, 1, 32, 1) | {"model_type": "unheard-of"}, "fp16", ["0q"]),
        "tied": (make_config(66, 50, 3, 3, 22, 1) | {"tie_word_embeddings": False}, None, []),
    }
    shutil.rmtree(RECORDINGS, ignore_errors=True)
    for seed, (name, (config, head, without)) in enumerate(recipes.items()):
        rng, directory = np.random.default_rng(seed), RECORDINGS / name
        write_directory(directory, config, make_manifest(config, head, without), rng, head == "ternary")
        ids = rng.integers(0, config["vocab_size"], 37)
        write_expected(directory / "expected.safetensors", ids, forward(directory, ids))


Comparison = tuple[str, Array, Array]


def against_transformers() -> Iterator[Comparison]:
    import torch
    from transformers import Qwen2Config, Qwen2ForCausalLM

    for directory in sorted(RECORDINGS.iterdir()):
        config, weights = read_directory(directory)
        config.pop("model_type", None)
        model = Qwen2ForCausalLM(Qwen2Config(**config | {"tie_word_embeddings": False})).eval()
        zeros = {name: torch.zeros_like(t) for name, t in model.state_dict().items() if name.endswith("bias")}
        model.load_state_dict(zeros | {name: torch.tensor(values) for name, values in weights.items()})
        ids = np.arange(config["vocab_size"])
        yield (
            directory.name,
            forward(directory, ids),
            model(torch.tensor(ids[None])).logits[0].detach().numpy(),
        )


def against_qrun(programs: Path) -> Iterator[Comparison]:
    def run(program: str, *arguments: object) -> bytes:
        command = [str(programs / program), *map(str, arguments), "--quiet"]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return done.stdout

    ids = np.arange(3, 50)
    feed = ["--ids", ",".join(map(str, ids)), "--activations", "f32", "--kv", "f32"]
    # The model, its head's type, its scales, and whether fp16 holds all that is not ternary.
    cases = [
        ("qwen2", "f16", "row", True),
        ("qwen2", "ternary", "row", False),
        ("llama", "ternary", "tensor", True),
        ("llama", "int8", "row", False),
    ]
    for model, head, scales, exact in cases:
        with tempfile.TemporaryDirectory() as scratch:
            converted, exported = Path(scratch, "converted"), Path(scratch, "exported")
            recipe = ["-t", "ternary", "--group-size", scales, "--head", head]
            recipe += ["--embedding", "f16"] if model == "llama" else []
            run("qquant", "convert", TESTDATA / "models" / model, "-o", converted, *recipe)
            run("qquant", "export", converted, "-o", exported, "--to", "plain-planes")
            for path in [exported, converted] if exact else [exported]:
                logits = np.array(json.loads(run("qrun", "logits", path, *feed)))
                yield f"{model}, {head} head, {path.name}", forward(exported, ids), logits


def compare(comparisons: Iterator[Comparison]) -> bool:
    passed = True
    for label, ours, theirs in comparisons:
        difference = np.abs(ours - theirs).max() / np.abs(ours).max()
        close = bool(difference <= TOLERANCE)
        print(f"{'ok' if close else 'FAILED'}: {label}: off by {difference:.1e} of the largest logit")
        passed &= close
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["record", "transformers", "check"])
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="where qquant and qrun are")
    options = parser.parse_args()
    if options.mode == "record":
        record()
    elif not compare(against_qrun(options.bin) if options.mode == "check" else against_transformers()):
        sys.exit(1)


if __name__ == "__main__":
    main()
