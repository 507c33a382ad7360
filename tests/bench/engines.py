"""Our programs and the peer's behind one interface: convert a model, and time it."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peer_model import write_gguf

PROMPT = "The capital of France is"
PEER_TYPES = {"ternary": "IQ2_BN", "int4": "Q4_0", "int8": "Q8_0"}

# Switches that change the peer's speed. Those that its --help names are tried in every combination.
PEER_SWITCHES = ("-fa", "-rtr", "-thp", "-mqkv")


@dataclass(frozen=True)
class Workload:
    prompt_tokens: int = 0
    new_tokens: int = 0
    depth: int = 0
    sequences: int = 1


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done


def seconds_of(*command: object) -> float:
    started = time.perf_counter()
    run(*command)
    return time.perf_counter() - started


@dataclass
class Ours:
    bin: Path
    work: Path
    threads: int

    def path(self, source: Path, kind: str) -> Path:
        return self.work / f"{source.name}-{kind}"

    def convert(self, source: Path, kind: str, *options: str) -> float:
        """Seconds until the result is on disk; qquant syncs it."""
        target = self.path(source, kind + "".join(options))
        shutil.rmtree(target, ignore_errors=True)
        os.sync()
        common = ("-o", target, "-t", kind, "--threads", self.threads)
        return seconds_of(self.bin / "qquant", "convert", source, *common, *options)

    def bench(self, model: Path, load: Workload, *options: str) -> dict[str, Any]:
        sizes = (
            "--prompt-tokens",
            load.prompt_tokens,
            "--new-tokens",
            load.new_tokens,
            "--depth",
            load.depth,
        )
        batch = ("--sequences", load.sequences) if load.sequences > 1 else ()
        common = (*batch, "--threads", self.threads, "--json")
        return json.loads(run(self.bin / "qrun", "bench", model, *sizes, *common, *options).stdout)

    def generate(self, model: Path, prompt: str, *options: str) -> dict[str, Any]:
        request = ("generate", model, "-p", prompt, "--threads", self.threads, "--json-stats", *options)
        return json.loads(run(self.bin / "qrun", *request).stderr)

    def answer_lines(self, model: Path, prompts: list[str], *options: object) -> float:
        """Seconds, the start included."""
        lines = self.work / "prompts.jsonl"
        lines.write_text("".join(f"{json.dumps(prompt)}\n" for prompt in prompts))
        request = ("generate", model, "--jsonl", lines, "--threads", self.threads)
        return seconds_of(self.bin / "qrun", *request, *options)

    def first_token(self, model: Path) -> float:
        request = ("-p", PROMPT, "-n", 1, "--threads", self.threads)
        return seconds_of(self.bin / "qrun", "generate", model, *request)


@dataclass
class Peer:
    """llama-bench, with llama-batched-bench, llama-quantize and llama-cli beside it."""

    program: Path
    work: Path
    threads: int

    def path(self, source: Path, kind: str) -> Path:
        return self.work / f"{source.name}-{PEER_TYPES.get(kind, kind)}.gguf"

    def convert(self, source: Path, kind: str) -> float:
        """Seconds from an f16 GGUF until the result is on disk."""
        floats, target = self.path(source, "f16"), self.path(source, kind)
        if not floats.exists():
            write_gguf(source, floats)
        target.unlink(missing_ok=True)
        os.sync()
        types = ("--pure", "--output-tensor-type", "q8_0", "--token-embedding-type", "q8_0")
        quantizer = self.program.with_name("llama-quantize")
        seconds = seconds_of(quantizer, *types, floats, target, PEER_TYPES[kind], self.threads)
        return seconds + seconds_of("sync", target)

    def settings(self) -> list[tuple[str, ...]]:
        usage = subprocess.run([self.program, "--help"], capture_output=True, text=True).stdout
        choices = [((switch, "1"), (switch, "0")) for switch in PEER_SWITCHES if f"{switch}," in usage]
        return [sum(chosen, ()) for chosen in itertools.product(*choices)]

    def bench(self, model: Path, load: Workload, setting: tuple[str, ...]) -> float:
        """Tokens a second, for a workload that is only prefill or only decode."""
        if load.sequences > 1:
            return self.batched_bench(model, load, setting)
        sizes: tuple[object, ...] = ("-p", load.prompt_tokens, "-n", load.new_tokens)
        if load.depth:
            sizes = ("-p", 0, "-n", 0, "-gp", f"{load.depth},{load.new_tokens}")
        output = run(
            self.program, "-m", model, "-t", self.threads, "-r", 1, "-o", "json", *sizes, *setting
        ).stdout
        return json.loads(output[output.index("[\n") :])[0]["avg_ts"]

    def batched_bench(self, model: Path, load: Workload, setting: tuple[str, ...]) -> float:
        """The total decode rate. This program's switches take no value, but for -fa."""
        chosen = dict(zip(setting[::2], setting[1::2], strict=True))
        switches = ["-fa", chosen.pop("-fa", "1"), *(name for name, value in chosen.items() if value == "1")]
        sizes = ("-c", 2048, "-npp", 1, "-ntg", load.new_tokens, "-npl", load.sequences)
        program = self.program.with_name("llama-batched-bench")
        table = run(program, "-m", model, "-t", self.threads, *sizes, *switches)
        rows = [
            line.split("|") for line in (table.stdout + table.stderr).splitlines() if line.startswith("|")
        ]
        return float(rows[-1][[cell.strip() for cell in rows[0]].index("S_TG t/s")])

    def first_token(self, model: Path) -> float:
        request = ("-p", PROMPT, "-n", 1, "-t", self.threads, "-c", 256, "--no-warmup", "--log-disable")
        return seconds_of(self.program.with_name("llama-cli"), "-m", model, *request)
