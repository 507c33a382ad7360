"""Making a model and measuring its KL, with qquant and with llama.cpp.

Whatever is already in the work directory is used again, so an interrupted comparison goes on.
"""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import gguf
from safetensors.torch import load_file, save_file

CONTEXT, CALIBRATION_TOKENS = 512, 32768


@dataclass(frozen=True)
class Point:
    name: str
    size: int  # of the tensors, in bytes
    kl: dict[str, float]  # by the name of the text


@dataclass(frozen=True)
class Setup:
    source: Path
    work: Path
    calibration: Path
    texts: dict[str, Path]
    windows: int


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    print(" ".join(words), file=sys.stderr, flush=True)
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"that failed with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done


def make_once(target: Path, *command: object) -> Path:
    """Runs the command unless the target exists. `...` in it stands for the file to write."""
    if not target.exists():
        draft = target.with_name(f"draft-{target.name}")
        run(*(draft if word is ... else word for word in command))
        draft.rename(target)
    return target


def output_once(log: Path, *command: object) -> str:
    if not log.exists():
        log.write_text(run(*command).stdout, encoding="utf-8")
    return log.read_text(encoding="utf-8")


def without_masks(source: Path, copy: Path) -> Path:
    """llama.cpp's converter stops at the attention masks that GPT-2's checkpoint holds."""
    if not copy.exists():
        draft = shutil.copytree(source, copy.with_name("draft-source"), dirs_exist_ok=True)
        for file in source.glob("*.safetensors"):
            tensors = {name: t for name, t in load_file(file).items() if not name.endswith(".attn.bias")}
            save_file(tensors, draft / file.name)
        draft.rename(copy)
    return copy


@dataclass(frozen=True)
class LlamaCpp:
    setup: Setup
    source_tree: Path  # with its programs in build/bin

    def program(self, name: str) -> Path:
        return self.source_tree / "build" / "bin" / f"llama-{name}"

    def floats(self) -> Path:
        script = self.source_tree / "convert_hf_to_gguf.py"
        options = ("--outtype", "f32", "--outfile", ...)
        source = without_masks(self.setup.source, self.setup.work / "source")
        return make_once(self.setup.work / "f32.gguf", sys.executable, script, source, *options)

    def on_text(self, program: str, text: Path, windows: int) -> tuple[object, ...]:
        return (self.program(program), "-m", self.floats(), "-f", text, "-c", CONTEXT, "--chunks", windows)

    def quantized(self, kind: str) -> Path:
        command = self.on_text("imatrix", self.setup.calibration, CALIBRATION_TOKENS // CONTEXT)
        matrix = make_once(self.setup.work / "imatrix.gguf", *command, "--no-ppl", "-o", ...)
        quantize = (self.program("quantize"), "--imatrix", matrix, self.floats(), ..., kind)
        return make_once(self.setup.work / f"{kind}.gguf", *quantize)

    def kl(self, model: Path, text: str) -> float:
        command = self.on_text("perplexity", self.setup.texts[text], self.setup.windows)
        logits = make_once(self.setup.work / f"{text}.logits", *command, "--kl-divergence-base", ...)
        options = ("-m", model, "-c", CONTEXT, "--kl-divergence-base", logits, "--kl-divergence")
        printed = output_once(model.with_suffix(f".{text}.log"), self.program("perplexity"), *options)
        return float(re.findall(r"Mean\s+KLD:\s+([\d.]+)", printed)[-1])

    def measure(self, kind: str) -> Point:
        model = self.quantized(kind)
        sizes = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(model).tensors}
        config = json.loads((self.setup.source / "config.json").read_text(encoding="utf-8"))
        if config.get("tie_word_embeddings", True) and "output.weight" in sizes:
            del sizes["token_embd.weight"]  # a second copy
        return Point(kind, sum(sizes.values()), {text: self.kl(model, text) for text in self.setup.texts})


@dataclass(frozen=True)
class Qquant:
    setup: Setup
    program: Path

    def evaluate(self, models: list[Path], text: str) -> list[dict[str, float]]:
        options = ("--text", self.setup.texts[text], "--context", CONTEXT, "--windows", self.setup.windows)
        command = (self.program, "eval", *models, "--reference", self.setup.source, *options, "--json")
        results = json.loads(run(*command).stdout)
        return results if len(models) > 1 else [results]

    def measure(self, sizes: dict[str, int]) -> list[Point]:
        """One batch makes all sizes, and skips those that are current."""
        targets = ("--target-size", ",".join(map(str, sizes.values())), "--calibrate", self.setup.calibration)
        command = (self.program, "batch", self.setup.source, "-o", self.setup.work / "qquant", *targets)
        jobs = json.loads(run(*command, "--json").stdout)["jobs"]
        models = [Path(job["output"]) for job in jobs]
        results = {text: self.evaluate(models, text) for text in self.setup.texts}
        return [
            Point(name, job["total_bytes"], {text: results[text][i]["kl_mean"] for text in results})
            for i, (name, job) in enumerate(zip(sizes, jobs, strict=True))
        ]
