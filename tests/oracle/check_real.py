"""Checks qquant and qrun on real models against the tokenizers and transformers libraries.

Run it with `make check-real`. A check that cannot run is counted as skipped.
Exits with 1 if any check fails, or if none ran.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from tiny_models import load, logits_of
from tokenizers import Tokenizer
from torch.nn.functional import cross_entropy

DOWNLOAD_SCRIPT = Path(__file__).resolve().parents[1] / "download_model.sh"
NOT_SERVED = 3

EXACT_PATH = ("--activations", "f32", "--kv", "f32")
PROMPT = "The history of the printing press begins"
NEW_TOKENS = 64
WINDOW, WINDOW_COUNT = 512, 8
MAX_PERPLEXITY_CHANGE = 0.01

# Text counts as coherent when the original model finds nearly all of its tokens likely.
LIKELY_RANKS = 5
MIN_LIKELY_SHARE = 0.9

MIXED_TEXT = (
    'def área(r):\n\tif r >= 0x1F:  # it\'s "big"\n        return 3.14159 * r**2\n\n\n'
    "for (size_t i = 0; i < n; ++i) { p->x[i] <<= 12345678; }   \n"
    "春眠不觉晓，处处闻啼鸟。 日本語のテキスト、カタカナ。 한국어 문장입니다.\n"
    "🙂 👩\u200d👩\u200d👧 🇯🇵 👍🏽 ❤\ufe0f e\u0301 naïve\u00a0Привет مرحبا I'LL we've <|endoftext|> end "
)


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def require(condition: bool, finding: str) -> str:
    if not condition:
        raise Failed(finding)
    return finding


def compare_ids(ids: list[int], expected: list[int]) -> str:
    for position, (ours, theirs) in enumerate(zip(ids, expected, strict=False)):
        require(ours == theirs, f"token {position} is {ours}, and the reference has {theirs}")
    return require(len(ids) == len(expected), f"{len(ids)} ids of the reference's {len(expected)}")


class RealModel:
    """The checks of one model. Each returns what it found, or raises Failed or Skipped."""

    def __init__(self, directory: Path, programs: Path, scratch: Path, text: Path | None) -> None:
        self.directory, self.programs, self.scratch, self.text = directory, programs, scratch, text
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self.reference = load(directory)
        self.prompt_ids: list[int] = self.tokenizer.encode(PROMPT).ids

    def run(self, program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(self.programs / program), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
        require(
            result.returncode == 0, f"{' '.join(command)} gave {result.returncode}: {result.stderr.strip()}"
        )
        return result

    def convert(self, encoding: str, *options: str) -> Path:
        output = self.scratch / encoding
        self.run("qquant", "convert", self.directory, "-o", output, "-t", encoding, *options)
        return output

    def greedy_ids(self, model: Path, *options: str) -> list[int]:
        length = ("-n", NEW_TOKENS, "--min-new-tokens", NEW_TOKENS)
        greedy = ("--temperature", 0, "--repetition-penalty", 1)
        result = self.run("qrun", "generate", model, "-p", PROMPT, "--json-stats", *length, *greedy, *options)
        statistics, _ = json.JSONDecoder().raw_decode(result.stderr, result.stderr.index("{"))
        return list(statistics["token_ids"])

    def perplexity(self, model: Path, text: Path) -> float:
        windows = ("--context", WINDOW, "--windows", WINDOW_COUNT)
        result = self.run("qrun", "perplexity", model, "--text", text, "--json", *windows)
        return float(json.loads(result.stdout)["perplexity"])

    def reference_perplexity(self, text: Path) -> float:
        """Scores the second half of each window, as qrun does. These tokenizers add no BOS."""
        windows = torch.tensor(self.reference_ids(text)).split(WINDOW)[:WINDOW_COUNT]
        losses = [
            cross_entropy(logits_of(self.reference, ids)[WINDOW // 2 : -1], ids[WINDOW // 2 + 1 :])
            for ids in windows
            if len(ids) == WINDOW
        ]
        return float(torch.stack(losses).mean().exp())

    def reference_ids(self, text: Path) -> list[int]:
        return list(self.tokenizer.encode(text.read_text(encoding="utf-8-sig")).ids)

    def given_text(self) -> Path:
        if not self.text:
            raise Skipped("needs TEXT=wiki.test.raw")
        return self.text

    def check_ids(self, file: Path) -> str:
        ids = json.loads(self.run("qrun", "tokenize", self.directory, "--prompt-file", file).stdout)
        return compare_ids(ids, self.reference_ids(file))

    def check_ids_of_given_text(self) -> str:
        return self.check_ids(self.given_text())

    def check_ids_of_mixed_text(self) -> str:
        file = self.scratch / "mixed.txt"
        file.write_text(MIXED_TEXT, encoding="utf-8")
        return self.check_ids(file)

    def check_greedy_tokens(self) -> str:
        prompt = torch.tensor([self.prompt_ids])
        generated = self.reference.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            repetition_penalty=1.0,
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
        )
        expected = generated[0, len(self.prompt_ids) :].tolist()
        return compare_ids(self.greedy_ids(self.directory, *EXACT_PATH), expected)

    def check_int8_perplexity(self) -> str:
        text = self.given_text()
        converted = self.perplexity(self.convert("int8"), text)
        original = self.reference_perplexity(text)
        change = converted / original - 1
        return require(
            abs(change) <= MAX_PERPLEXITY_CHANGE, f"{converted:.3f} for {original:.3f}, {change:+.2%}"
        )

    def check_int4_text(self) -> str:
        ids = self.greedy_ids(self.convert("int4"))
        logits = logits_of(self.reference, torch.tensor(self.prompt_ids + ids))[len(self.prompt_ids) - 1 : -1]
        is_likely = (logits.topk(LIKELY_RANKS).indices == torch.tensor(ids)[:, None]).any(dim=1)
        share = float(is_likely.float().mean())
        finding = (
            f"{share:.0%} of tokens in the original's top {LIKELY_RANKS}: {self.tokenizer.decode(ids)!r}"
        )
        return require(share >= MIN_LIKELY_SHARE, finding)


CHECKS: dict[str, Callable[[RealModel], str]] = {
    "token ids of the given text": RealModel.check_ids_of_given_text,
    "token ids of code, CJK and emoji": RealModel.check_ids_of_mixed_text,
    "greedy tokens on the exact path": RealModel.check_greedy_tokens,
    "int8 perplexity": RealModel.check_int8_perplexity,
    "int4 text": RealModel.check_int4_text,
}


def report(label: str, check: Callable[[], str]) -> str:
    """Runs a check, prints its line and returns its outcome."""
    try:
        outcome, finding = "passed", check()
    except Failed as failure:
        outcome, finding = "failed", str(failure)
    except Skipped as reason:
        outcome, finding = "skipped", str(reason)
    print(f"{outcome:7} {label}: {finding}", flush=True)
    return outcome


def check_model(name: str, arguments: argparse.Namespace) -> list[str]:
    download = subprocess.run([DOWNLOAD_SCRIPT, arguments.downloads, name], stdout=subprocess.PIPE, text=True)
    if download.returncode == NOT_SERVED:
        print(f"skipped {name}: not served")
        return ["skipped"] * len(CHECKS)
    if download.returncode:
        sys.exit(1)
    with tempfile.TemporaryDirectory() as scratch:
        model = RealModel(Path(download.stdout.rstrip("\n")), arguments.bin, Path(scratch), arguments.text)
        return [report(f"{name}, {label}", partial(check, model)) for label, check in CHECKS.items()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="ORG/NAME")
    parser.add_argument("--bin", type=Path, required=True, help="the directory of qquant and qrun")
    parser.add_argument("--downloads", type=Path, required=True, help="where each model is kept, as NAME")
    parser.add_argument("--text", type=Path, help="wiki.test.raw of WikiText-2")
    arguments = parser.parse_args()
    if arguments.text and not arguments.text.is_file():
        parser.error(f"{arguments.text} is not a file")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    totals = Counter(outcome for name in arguments.models for outcome in check_model(name, arguments))
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 1 if totals["failed"] or not totals["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
