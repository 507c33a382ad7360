"""Times qquant and qrun beside the memory's bandwidth and, if given one, beside a peer.

Run it with `make bench` on an idle machine. The two sides take turns, and each figure is a median.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from statistics import median

from engines import Ours, Peer, Workload

KINDS = ("ternary", "int4", "int8")
PREFILL, DECODE = Workload(prompt_tokens=512), Workload(new_tokens=64)
DEEP, SMALL_DECODE = Workload(new_tokens=64, depth=4096), Workload(new_tokens=256)
BATCHED = Workload(new_tokens=64, sequences=8)
FINALISTS, STARTS = 3, 21

LETTER = """Dear Ms. Okafor,
Thank you for your order of twelve oak shelves, which reached us on Monday. The timber is now drying in our
workshop, and we expect to begin cutting it at the end of next week. Each shelf will be sanded by hand and
given three coats of oil, which takes about four days. Our driver will call you the evening before the
delivery to agree on a time. If the stairs to your flat are narrow, please tell us, so that we can send a
second person. You may pay by card or by bank transfer within thirty days of the delivery.
"""
PROMPTS = {
    "copy and edit": f"Letter:\n{LETTER}\nThe same letter, with pine in place of oak:\nDear Ms. Okafor,\n",
    "free text": "Here is how bread is made, step by step.",
}


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


@dataclass
class Comparison:
    ours: Ours
    peer: Peer | None
    rounds: int
    only: str

    def wants(self, title: str) -> bool:
        return re.search(self.only, title) is not None

    def prepare(self, source: Path, kind: str) -> None:
        self.ours.convert(source, kind)
        if self.peer and not self.peer.path(source, kind).exists():
            self.peer.convert(source, kind)

    def duration(self, title: str, rounds: int, time: Callable[[Ours | Peer], float]) -> None:
        if not self.wants(title):
            return
        sides: list[Ours | Peer] = [self.ours, self.peer] if self.peer else [self.ours]
        turns = [[time(side) for side in sides] for _ in range(rounds)]
        ours, *theirs = (median(column) for column in zip(*turns, strict=True))
        against = (f"{theirs[0]:.3g} s", f"{theirs[0] / ours:.2f}×") if theirs else ("", "")
        print_row(title, f"{ours:.3g} s", "", *against, "")

    def best_setting(self, peer: Peer, model: Path, load: Workload) -> tuple[str, ...]:
        """Short trials pick finalists, which then run the workload itself."""
        trial = Workload(prompt_tokens=128) if load.prompt_tokens else Workload(0, 16, 0, load.sequences)
        ranked = sorted(peer.settings(), key=partial(peer.bench, model, trial), reverse=True)
        finalists = ranked[:FINALISTS]
        if load.depth:  # at depth 0, the attention kernels have had no say
            finalists = [next(s for s in ranked if s[:2] == ("-fa", value)) for value in "10"]
        return max(finalists, key=partial(peer.bench, model, load))

    def rate(self, title: str, source: Path, kind: str, load: Workload, *extra: str) -> None:
        """`extra` is an option for converting and one for running, on our side alone."""
        if not self.wants(title):
            return
        if extra:
            self.ours.convert(source, kind, extra[0])
        model, peer = self.ours.path(source, kind + "".join(extra[:1])), self.peer
        setting = self.best_setting(peer, peer.path(source, kind), load) if peer else ()
        results, theirs = [], []
        for _ in range(self.rounds):
            results.append(self.ours.bench(model, load, *extra[1:]))
            if peer:
                theirs.append(peer.bench(peer.path(source, kind), load, setting))
        key = "prefill_tokens_per_s" if load.prompt_tokens else "decode_tokens_per_s"
        rate, limit = median(r[key] for r in results), median(r["read_gb_per_s"] for r in results)
        share = (
            f"{median(r['bandwidth_share'] for r in results):.0%} of {limit:.0f} GB/s"
            if load.new_tokens
            else ""
        )
        against = (f"{median(theirs):.1f}/s", f"{rate / median(theirs):.2f}×") if peer else ("", "")
        print_row(title, f"{rate:.1f}/s", share, *against, " ".join(setting))

    def shared_prefix(self, title: str, model: Path, tokenizer: Path) -> None:
        """Each " one" is a token."""
        if not self.wants(title):
            return
        prompts = [f"{' one' * 1000} Question {number}:" for number in range(32)]
        options = ("--tokenizer", tokenizer, "-n", 32, "--min-new-tokens", 32)
        seconds = median(self.ours.answer_lines(model, prompts, *options) for _ in range(self.rounds))
        print_row(title, f"{seconds:.3g} s", "", "", "", "")

    def speculation(self, title: str, model: Path, prompt: str) -> None:
        """The other side here is qrun without speculation."""
        if not self.wants(title):
            return
        generate = partial(self.ours.generate, model, prompt, "-n", "120", "--min-new-tokens", "120")
        turns = [(generate("--speculate"), generate()) for _ in range(STARTS)]
        if any(guessing["token_ids"] != plain["token_ids"] for guessing, plain in turns):
            raise SystemExit("speculation changed the tokens")
        ours, plain = (
            median(run["decode_tokens_per_s"] for run in side) for side in zip(*turns, strict=True)
        )
        guesses = "qrun alone; {right_guesses} of {guessed_tokens} guesses right".format_map(turns[0][0])
        print_row(title, f"{ours:.1f}/s", "", f"{plain:.1f}/s", f"{ours / plain:.2f}×", guesses)


def compare_large(c: Comparison, source: Path) -> None:
    for kind in KINDS:
        c.prepare(source, kind)
        c.rate(f"Decode, {kind}", source, kind, DECODE)
        c.rate(f"Prefill, {kind}", source, kind, PREFILL)
    for kind in ("ternary", "int4"):
        c.rate(f"Decode at depth 4096, {kind}", source, kind, DEEP)
        c.duration(f"Convert, {kind}", c.rounds, methodcaller("convert", source, kind))
    c.rate("Decode of 8 sequences, int4", source, "int4", BATCHED)
    c.rate("Two-stage head, ternary", source, "ternary", DECODE, "--head-sketch", "--two-stage-head")


def compare_small(c: Comparison, source: Path) -> None:
    for kind in ("int4", "int8"):
        c.prepare(source, kind)
        c.rate(f"Small model's decode, {kind}", source, kind, SMALL_DECODE)
    c.duration(
        "Small model's first token, int4", STARTS, lambda side: side.first_token(side.path(source, "int4"))
    )
    for name, prompt in PROMPTS.items():
        c.speculation(f"Speculation, {name}", c.ours.path(source, "int8"), prompt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--large", type=Path, required=True, help="the model of Qwen2-1.5B's shape")
    parser.add_argument("--small", type=Path, help="SmolLM2-135M-Instruct")
    parser.add_argument("--peer", type=Path, help="ik_llama.cpp's llama-bench, compiled for this machine")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a regular expression that picks rows by their titles")
    arguments = parser.parse_args()
    shared = (arguments.large.parent, arguments.threads)
    peer = Peer(arguments.peer, *shared) if arguments.peer else None
    comparison = Comparison(Ours(arguments.bin, *shared), peer, arguments.rounds, arguments.only)
    print_row("Workload", "Ours", "Share of the limit", "Peer", "Ours over peer", "Peer's setting")
    print_row(*["---"] * 6)
    compare_large(comparison, arguments.large)
    if arguments.small:
        compare_small(comparison, arguments.small)
        large = comparison.ours.path(arguments.large, "int4")
        comparison.shared_prefix("32 prompts that share 1,000 tokens, int4", large, arguments.small)
    else:
        print("Skipped the small model, which was not given.")


if __name__ == "__main__":
    main()
