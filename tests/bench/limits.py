"""Measures what input past each limit costs to refuse, and what ten times the input costs below it.

Run it with `make bench-limits`. Exits with 1 if an input is not handled as its row expects.
"""

import argparse
import json
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
WORDS = "The miller's daughter carried 12 sacks to the river.\n"

Command = list[object]


def model(directory: Path, name: str = "", text: str = "", **config: object) -> Path:
    """The tiny Llama with a tokenizer, and with one file or some settings replaced."""
    shutil.copytree(TESTDATA / "models" / "llama", directory, dirs_exist_ok=True)
    shutil.copy(TESTDATA / "tokenizers" / "gpt2-style" / "tokenizer.json", directory)
    (directory / "config.json").write_text(
        json.dumps(json.loads((directory / "config.json").read_text()) | config)
    )
    if name:
        (directory / name).write_text(text)
    return directory


def checkpoint(directory: Path, header: str, data: int = 0) -> Path:
    (directory / "model.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header.encode() + bytes(data)
    )
    return directory


def tensors(directory: Path, count: int, side: int = 1) -> Path:
    size = 2 * side * side
    header = {
        i: {"dtype": "F16", "shape": [side] * 2, "data_offsets": [i * size, (i + 1) * size]}
        for i in range(count)
    }
    return checkpoint(directory, json.dumps(header, separators=(",", ":")), count * size)


def shards(directory: Path, count: int, each: int) -> Path:
    places: dict[int, str] = {}
    for shard in range(count):
        names = range(shard * each, (shard + 1) * each)
        empty = {"dtype": "F16", "shape": [0], "data_offsets": [0, 0]}
        checkpoint(directory, json.dumps(dict.fromkeys(names, empty)))
        (directory / "model.safetensors").rename(directory / f"{shard}.safetensors")
        places |= dict.fromkeys(names, f"{shard}.safetensors")
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return directory


def manifest(directory: Path, count: int) -> Path:
    frozen = json.loads((TESTDATA / "frozen" / "v1-calibrated" / "model" / "manifest.json").read_text())
    frozen["tensors"] = frozen["tensors"][:1] * count
    (directory / "manifest.json").write_text(json.dumps(frozen, indent=1))
    return directory


def gguf(directory: Path, tensor_count: int, values: int) -> Path:
    array = struct.pack("<Q1sIIQ", 1, b"a", 9, 0, values) + bytes(values)
    (directory / "model.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, tensor_count, 1) + array)
    return directory / "model.gguf"


def prompt(directory: Path, size: int, **config: object) -> Command:
    return [
        model(directory, "text", (WORDS * (size // len(WORDS) + 1))[:size], **config),
        "--prompt-file",
        directory / "text",
    ]


def chat(directory: Path, template: str, turns: int = 1) -> Command:
    (directory / "turns").write_text(json.dumps([{"role": "user", "content": WORDS}] * turns))
    return [
        "qrun",
        "tokenize",
        model(directory, "chat_template.jinja", template),
        "--messages",
        directory / "turns",
    ]


def inspect(path: Path) -> Command:
    return ["qquant", "inspect", path]


def logits(path: Path) -> Command:
    return ["qrun", "logits", path, "--ids=1"]


LOOP = "{% set n = namespace(t='a') %}{% set r = range(99999) %}{% for a in r %}{% for b in r %}"
END = "{% endfor %}{% endfor %}"
REFUSED: dict[str, Callable[[Path], Command]] = {
    "A header of 100 MB": lambda d: inspect(checkpoint(d, "{" + " " * 100_000_000 + "}")),
    "A header of 200,001 tensors": lambda d: inspect(tensors(d, 200_001)),
    "110 shards of 1,000 tensors": lambda d: inspect(shards(d, 110, 1000)),
    "A manifest of 100,001 tensors": lambda d: inspect(manifest(d, 100_001)),
    "A header of 5 million objects": lambda d: inspect(checkpoint(d, '{"a":[' + "{}," * 5_000_000 + "1]}")),
    "A tensor of 2^60 elements": lambda d: inspect(
        checkpoint(d, '{"a":{"dtype":"F16","shape":[1073741824,1073741824],"data_offsets":[0,0]}}')
    ),
    "A GGUF of a million tensors": lambda d: inspect(gguf(d, 1_000_000, 1)),
    "A GGUF of 3 million values": lambda d: inspect(gguf(d, 0, 3_000_000)),
    "A config of a billion layers": lambda d: logits(model(d, num_hidden_layers=10**9)),
    "A config nested a million deep": lambda d: logits(model(d, "config.json", '{"a":' + "[" * 1_000_000)),
    "A tokenizer of 100 MB": lambda d: ["qrun", "tokenize", model(d, "tokenizer.json", " " * 10**8), "-pa"],
    "A prompt of 100 MB": lambda d: ["qrun", "generate", *prompt(d, 10**8)],
    "A prompt of 8 MB, for a context of 256": lambda d: ["qrun", "generate", *prompt(d, 8_000_000)],
    "A template that never ends": lambda d: chat(d, LOOP + END),
    "A template that doubles a string": lambda d: chat(d, LOOP + "{% set n.t = n.t + n.t %}" + END),
}

WINDOWED = {"model_type": "mistral", "sliding_window": 64, "max_position_embeddings": 1 << 20}
TURNS = "{% for m in messages %}{{ m.role + ': ' + m.content | trim }}{{ '.' if loop.last }}{% endfor %}"
SCALED: dict[str, tuple[int, Callable[[int, Path], Command]]] = {
    "Tensors converted": (
        5000,
        lambda n, d: ["qquant", "convert", tensors(d, n, 32), "-o", d / "out", "--force"],
    ),
    "Bytes tokenized": (700_000, lambda n, d: ["qrun", "tokenize", *prompt(d, n)]),
    "Bytes of prompt, with a sliding window": (
        20_000,
        lambda n, d: ["qrun", "generate", "-n1", *prompt(d, n, **WINDOWED)],
    ),
    "Messages rendered": (2000, lambda n, d: chat(d, TURNS, n)),
}


def measure(programs: Path, make: Callable[[Path], Command], status: int) -> tuple[float, float]:
    """Seconds and MB, the least of three runs. Without GNU time, a child would count our own peak."""
    with tempfile.TemporaryDirectory() as scratch:
        program, *arguments = map(str, make(Path(scratch)))
        timed = ["time", "--quiet", "--format=%e %M", str(programs / program), *arguments]
        runs = [
            subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            for _ in range(3)
        ]
    if any(run.returncode != status for run in runs):
        sys.exit(f"{' '.join(timed)}: {runs[0].stderr}")
    seconds, kibibytes = min(tuple(map(float, run.stderr.split()[-2:])) for run in runs)
    return seconds, kibibytes * 1024e-6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    programs = parser.parse_args().bin
    print("| Refused | Seconds | MB |\n|---|---|---|")
    for name, make in REFUSED.items():
        print("| {} | {:.2f} | {:.0f} |".format(name, *measure(programs, make, 1)), flush=True)
    print("\n| Input | Count | Seconds, MB | For ten times as many |\n|---|---|---|---|")
    for name, (count, scaled) in SCALED.items():
        costs = (measure(programs, partial(scaled, n), 0) for n in (count, 10 * count))
        print(
            f"| {name} | {count:,} |",
            *(f"{seconds:.2f}, {size:.0f} |" for seconds, size in costs),
            flush=True,
        )


if __name__ == "__main__":
    main()
