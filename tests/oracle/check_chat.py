"""Compares qrun's chat prompts with transformers', for a model's own template and for each in a directory.

Run it with `make check-chat`. A template may be refused by name, but must never give other ids.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

ANSWER = "<think>\nLet me see.\n</think>\n\n  It is 4. "
TURNS = [
    ("user", " What is 2 + 2?\n"),
    ("assistant", ANSWER),
    ("user", 'And "größer", 春 {{ x }}? /no_think'),
]
PLAIN = [TURNS[:1], TURNS, [("system", "Be brief. /think\n"), *TURNS], [("user", "")], TURNS[:1] * 2]
CALL = {"name": "heat", "arguments": {"to": 36.6, "rooms": ["a", 2], "how": {"fast": True, "by": None}}}
CALLS = [{"id": "abcdefghi", "type": "function", "function": CALL}]
RESULT = {"role": "tool", "name": "heat", "tool_call_id": "abcdefghi", "content": "Done."}
ORDER = {"role": "user", "content": "Warm it."}
CONVERSATIONS: list[list[dict[str, Any]]] = [
    *([{"role": role, "content": content} for role, content in turns] for turns in PLAIN),
    [{"role": role, "content": [{"type": "text", "text": content}] * 2} for role, content in TURNS],
    [ORDER, {"role": "assistant", "content": None, "tool_calls": CALLS}, RESULT],
    [ORDER, {"role": "assistant", "content": "", "tool_calls": CALLS}, RESULT],
]
SPECIAL = re.compile(r"<\|[\w:/]+\|>|<｜[^｜]+｜>|\[/?[A-Z_]{4,}\]")  # noqa: RUF001


def lend_tokenizer(model: Path, template: str, directory: Path) -> Any:
    """The model's, with the template and the special tokens that it seems to use."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(sorted(set(SPECIAL.findall(template))), special_tokens=True)
    tokenizer.chat_template = template
    shutil.rmtree(directory)
    tokenizer.save_pretrained(directory)
    return tokenizer


def compare(qrun: Path, directory: Path, tokenizer: Any) -> tuple[str, str]:
    compared = 0
    for index, messages in enumerate(CONVERSATIONS * 2):
        switch = {"enable_thinking": False} if index >= len(CONVERSATIONS) else {}
        command = [str(qrun), "tokenize", str(directory), "--messages=-", *["--no-think"] * len(switch)]
        ours = subprocess.run(command, input=json.dumps(messages), capture_output=True, text=True)
        try:
            theirs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, **switch)[
                "input_ids"
            ]
        except Exception as refusal:
            if ours.returncode != 1:
                return "failed", f"transformers refuses conversation {index}: {refusal}"
            continue
        if ours.returncode:
            return "refused" if "not supported" in ours.stderr else "failed", ours.stderr.strip()
        if (ids := json.loads(ours.stdout)) != theirs:
            return "failed", f"{tokenizer.decode(ids)!r} for {tokenizer.decode(theirs)!r}"
        compared += 1
    return "equal" if compared else "skipped", f"{compared} conversations; both refuse any others"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--templates", type=Path, required=True, help="such as llama.cpp's models/templates")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for file in [None, *sorted(arguments.templates.glob("*.jinja"))]:
            directory = Path(scratch) if file else arguments.model
            if file:
                tokenizer = lend_tokenizer(arguments.model, file.read_text(encoding="utf-8"), directory)
            else:
                tokenizer = AutoTokenizer.from_pretrained(directory)
            outcome, finding = compare(arguments.bin / "qrun", directory, tokenizer)
            print(f"{outcome:7} {file.stem if file else directory.name}: {finding}", flush=True)
            totals[outcome] += 1
    print(", ".join(f"{totals[outcome]} {outcome}" for outcome in ("equal", "refused", "skipped", "failed")))
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
