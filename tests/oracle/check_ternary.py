"""Checks that checkpoints trained ternary keep transformers' perplexity, as they are and converted.

Run it with `make check-ternary`. Exits with 1 if any check fails.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from functools import cached_property
from pathlib import Path

import torch
import transformers
from check_real import RealModel, report, require
from ternary_models import load_as_float
from tiny_models import logits_of
from torch.nn.functional import cross_entropy

MAX_PERPLEXITY_CHANGE = 0.005
MAX_WINDOW, WINDOW_COUNT = 512, 32


class TernaryModel(RealModel):
    def __init__(self, directory: Path, programs: Path, scratch: Path, text: Path) -> None:
        super().__init__(directory, programs, scratch, text)
        self.reference = load_as_float(directory)
        self.window = min(MAX_WINDOW, self.reference.config.max_position_embeddings)

    @cached_property
    def expected_perplexity(self) -> float:
        """Scores as qrun does: the second half of each window, which starts with any BOS."""
        ids = torch.tensor(self.reference_ids(self.given_text()))
        windows = ids.unfold(0, self.window, self.window)[:WINDOW_COUNT]
        if bos := self.tokenizer.encode("").ids:
            windows[:, 0] = bos[0]
        half = self.window // 2
        losses = [cross_entropy(logits_of(self.reference, w)[half:-1], w[half + 1 :]) for w in windows]
        return float(torch.stack(losses).mean().exp())

    def compare_perplexity(self, model: Path) -> str:
        windows = ("--context", self.window, "--windows", WINDOW_COUNT)
        result = self.run("qrun", "perplexity", model, "--text", self.given_text(), "--json", *windows)
        figures, expected = json.loads(result.stdout), self.expected_perplexity
        change = figures["perplexity"] / expected - 1
        finding = f"{figures['perplexity']:.3f} on {figures['isa']} for {expected:.3f}, {change:+.3%}"
        return require(abs(change) <= MAX_PERPLEXITY_CHANGE, finding)

    def check_unconverted(self) -> str:
        return self.compare_perplexity(self.directory)

    def check_converted(self) -> str:
        output = self.scratch / "converted"
        conversion = json.loads(self.run("qquant", "convert", self.directory, "-o", output, "--json").stdout)
        found = conversion["trained_ternary"]
        require(bool(found and found["body_exact"]), f"the body was not copied exactly: {found}")
        return self.compare_perplexity(output)


def check_model(directory: Path, arguments: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        model = TernaryModel(directory, arguments.bin, Path(scratch), arguments.text)
        return [
            report(f"{directory.name}, perplexity unconverted", model.check_unconverted),
            report(f"{directory.name}, perplexity converted", model.check_converted),
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument("--bin", type=Path, required=True, help="the directory of qquant and qrun")
    parser.add_argument("--text", type=Path, required=True, help="wiki.test.raw of WikiText-2")
    arguments = parser.parse_args()
    for file in [arguments.text, *(model / "tokenizer.json" for model in arguments.models)]:
        if not file.is_file():
            parser.error(f"{file} is not a file")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.compiler.set_stance("force_eager")
    totals = Counter(outcome for model in arguments.models for outcome in check_model(model, arguments))
    print(f"{totals['passed']} passed, {totals['failed']} failed")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
