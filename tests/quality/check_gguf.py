"""Checks import and export on real models, against llama.cpp and transformers.

Run it with `make check-gguf`. It shares llama.cpp's files with compare.py. Exits with 1 if any check fails.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import torch
from sides import CONTEXT, LlamaCpp, Setup, run
from transformers import AutoModelForCausalLM

IMPORTED = ("Q8_0", "Q4_0", "Q4_K_M", "IQ4_XS")
MAX_IMPORT_KL, MAX_GROWTH, MAX_PERPLEXITY_CHANGE, MAX_KL_RATIO, MAX_LOGIT_ERROR = 0.002, 1.2, 0.005, 0.8, 1e-4
WINDOWS, KL_WINDOWS = 8, 40

# The last has every other type that can be written. Only GPT-2's rows are whole blocks of TQ2_0.
MIXED = (
    "1.*=int5",
    "2.*=int4:32:offsets",
    "3.*=int5:32:offsets",
    "4.*=f16",
    "5.*=bf16",
    "6.*attn.?_proj*=ternary",
)
EXPORTED = {
    "Q8_0": ("-t", "int8"),
    "Q4_0": ("-t", "int4", "--for", "gguf"),
    "mixed": ("-t", "table4", "--for", "gguf", *(f"--set=*.{rule}" for rule in MIXED)),
}
OTHER_TEXT = (
    "for (i = 0; i < 12345; ++i)\t{ x; }\n\n  春眠不觉晓 🙂 naïve Привет I'LL we've <|endoftext|> end"
)

Finding = tuple[bool, str]


def tensor_bytes(file: Path) -> int:
    return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(file).tensors)


class Checks:
    def __init__(self, peer: LlamaCpp, programs: Path) -> None:
        self.peer, self.programs, self.setup = peer, programs, peer.setup
        self.work = self.setup.work / "gguf"
        self.work.mkdir(parents=True, exist_ok=True)
        self.text_name, self.text = next(iter(self.setup.texts.items()))
        self.scoring = ("--text", self.text, "--context", CONTEXT, "--windows", WINDOWS)

    def ours(self, program: str, *arguments: object) -> Any:
        return json.loads(run(self.programs / program, *arguments).stdout)

    def convert(self, source: Path, name: str, *options: object) -> Path:
        self.ours("qquant", "convert", source, "-o", self.work / name, "--force", "--json", *options)
        return self.work / name

    def export(self, model: Path, to: str) -> Path:
        target = model.with_suffix(f".{to}")
        self.ours("qquant", "export", model, "-o", target, "--to", to, "--force", "--json")
        return target

    def has_same_ids(self, model: Path, file: Path) -> bool:
        sample = self.work / "sample.txt"
        sample.write_text(self.text.read_text(encoding="utf-8")[:100_000] + OTHER_TEXT, encoding="utf-8")
        theirs = run(self.peer.program("tokenize"), "-m", file, "-f", sample, "--ids", "--no-escape").stdout
        return json.loads(theirs) == self.ours("qrun", "tokenize", model, "--prompt-file", sample)

    def check_import(self, kind: str) -> Finding:
        file = self.peer.quantized(kind)
        model = self.convert(file, "imported")
        growth = sum(part.stat().st_size for part in model.iterdir()) / file.stat().st_size
        kl = self.ours("qquant", "eval", model, "--reference", file, *self.scoring, "--json")["kl_mean"]
        same = self.has_same_ids(model, file)
        finding = f"same ids: {same}, KL {kl:.5f}, {growth:.3f} times the size"
        return same and kl < MAX_IMPORT_KL and growth <= MAX_GROWTH, finding

    def check_export(self, name: str) -> Finding:
        model = self.convert(self.setup.source, "rounded", *EXPORTED[name])
        file = self.export(model, "gguf")
        ours = self.ours("qrun", "perplexity", model, *self.scoring, "--json")["perplexity"]
        done = run(
            self.peer.program("perplexity"), "-m", file, "-f", self.text, "-c", CONTEXT, "--chunks", WINDOWS
        )
        theirs = float(re.findall(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)[-1])
        same, change = self.has_same_ids(model, file), theirs / ours - 1
        finding = f"same ids: {same}, perplexity {theirs:.3f} for qrun's {ours:.3f}, {change:+.2%}"
        return same and abs(change) <= MAX_PERPLEXITY_CHANGE, finding

    def check_calibrated(self) -> Finding:
        rival = self.peer.quantized("Q4_0")
        limit = tensor_bytes(rival)
        options = (
            "--for",
            "gguf",
            "-t",
            "int4",
            "--target-size",
            limit,
            "--calibrate",
            self.setup.calibration,
        )
        file = self.export(self.convert(self.setup.source, "calibrated", *options), "gguf")
        file.with_suffix(f".{self.text_name}.log").unlink(missing_ok=True)
        ours, theirs = (self.peer.kl(model, self.text_name) for model in (file, rival))
        size = tensor_bytes(file)
        finding = f"KL {ours:.4f} at {size / 1e6:.1f} MB for {theirs:.4f} at {limit / 1e6:.1f} MB"
        return size <= limit and ours <= MAX_KL_RATIO * theirs, f"{finding}, {ours / theirs:.2f} times"

    def check_safetensors(self) -> Finding:
        model = self.convert(self.setup.source, "rounded", "-t", "int4")
        loaded = AutoModelForCausalLM.from_pretrained(self.export(model, "safetensors"))
        ids = self.ours("qrun", "tokenize", model, "-p", OTHER_TEXT)
        exact = ("--activations", "f32", "--kv", "f32")
        ours = torch.tensor(self.ours("qrun", "logits", model, "--ids", ",".join(map(str, ids)), *exact))
        theirs = loaded(torch.tensor([ids])).logits[0].detach()
        error = float((ours - theirs).abs().max() / theirs.abs().max())
        return error <= MAX_LOGIT_ERROR, f"logits differ by {error:.1e} of the largest"

    def __iter__(self) -> Iterator[tuple[str, Callable[[], Finding]]]:
        yield from ((f"import {kind}", partial(self.check_import, kind)) for kind in IMPORTED)
        yield from ((f"export {name}", partial(self.check_export, name)) for name in EXPORTED)
        yield "export safetensors", self.check_safetensors
        yield "calibrated Q4_0", self.check_calibrated


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    for name in ("bin", "llama", "calibration", "text", "work"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--only", default="", help="run the checks whose names contain this")
    arguments = parser.parse_args()
    outcomes = []
    for source in arguments.models:
        texts = {"WikiText-2": arguments.text}
        setup = Setup(source, arguments.work / source.name, arguments.calibration, texts, KL_WINDOWS)
        for name, check in Checks(LlamaCpp(setup, arguments.llama), arguments.bin):
            if arguments.only not in name:
                continue
            passed, finding = check()
            print(f"{'passed' if passed else 'failed'} {source.name}, {name}: {finding}", flush=True)
            outcomes.append(passed)
    print(f"{sum(outcomes)} passed, {outcomes.count(False)} failed")
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
