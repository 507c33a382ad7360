"""Adds the conversions that testdata/frozen lacks, each with transformers' logits for what NumPy decodes.

Usage: freeze.py QQUANT. A directory that exists is never made again: every later version must open it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from converted import ENCODINGS, Converted
from record_models import decoder
from tiny_models import MODELS, build, logits_of, randomize, save_expected

FROZEN = MODELS.parent / "frozen"
GROUPINGS = {
    "q": "ternary:tensor",
    "k": "ternary:16",
    "v": "int5:16:byte:offsets",
    "o": "int8:row",
    "up": "int3:tensor",
}
CONVERSIONS = {f"v1-{name}": ["-t", name, "--head", name] for name in ENCODINGS}
CONVERSIONS["v1-groupings"] = [
    "--head-sketch",
    *(f"--set=*.{role}_proj.*={kind}" for role, kind in GROUPINGS.items()),
]
CONVERSIONS["v1-calibrated"] = [
    "--calibrate=self",
    "--calibration-tokens=256",
    "--outliers=0.1",
    "--residual-rank=2",
]


def write_source(directory: Path) -> torch.nn.Module:
    shape = {"vocab_size": 20, "hidden_size": 16, "intermediate_size": 40, "num_hidden_layers": 1}
    model = build(decoder("llama", **shape, tie_word_embeddings=True))
    randomize(model, torch.Generator().manual_seed(0))
    model.save_pretrained(directory)
    (directory / "generation_config.json").unlink()
    vocab = {chr(ord("a") + i): i for i in range(19)} | {"ab": 19}
    tokenizer = {
        "added_tokens": [],
        "decoder": {"type": "Fuse"},
        "model": {"vocab": vocab, "merges": ["a b"]},
    }
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    return model


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, ids = Path(scratch) / "tiny", torch.arange(14) * 7 % 20
        model = write_source(source)
        for name, options in CONVERSIONS.items():
            if (FROZEN / name).exists():
                continue
            subprocess.run(
                [sys.argv[1], "convert", str(source), "-o", str(FROZEN / name / "model"), "-q", *options],
                check=True,
            )
            weights = Converted(FROZEN / name / "model")
            for key, weight in model.named_parameters():
                weight.data.copy_(torch.from_numpy(weights[key]))
            save_expected(FROZEN / name, ids, logits_of(model, ids))


if __name__ == "__main__":
    main()
