"""Records what transformers makes of SmolLM2-135M-Instruct, for tests/real/test_smollm2.c.

Usage: record_real.py MODEL_DIRECTORY
"""

import argparse
import json
import zlib
from pathlib import Path
from typing import Any

import torch
from check_real import MIXED_TEXT
from safetensors.torch import save_file
from tiny_models import load, logits_of
from transformers import AutoTokenizer

OUTPUT = Path(__file__).resolve().parents[2] / "testdata" / "real"
NEW_TOKENS = 40

# Of each row of logits, the likeliest tokens are kept, and some others at random.
LIKELIEST, OTHERS = 8, 4

STORY = (
    "The ferry left the harbour at six, as it had every morning for forty years. Marta stood at the rail "
    "with a basket of eggs and watched the town grow small. She sold the eggs on the island, where the soil "
    "was too thin for grain and nobody kept hens. In return she brought home salted fish, which her brother "
    "carried to the market on Saturdays.\n\nThat winter the engine failed twice. The captain, an old man "
    "named Olaf, said that a new one would cost 12,500 crowns, and that the company would rather close the "
    "line than pay. So Marta wrote a letter to the council. She counted the passengers for a month, added "
    "up what they bought and sold, and showed that the town earned three times the price of the engine in "
    "a single year.\n\nHer nephew checked the sums with a small program:\n\ndef total(rows):\n"
    '    return sum(row["count"] * row["price"] for row in rows)\n\nThe council met in March. Nobody spoke '
    "against the letter, and by the end of May the ferry had its new engine. Olaf still complains that it "
    "is too quiet. Marta still stands at the rail with her basket of eggs, and the ferry still leaves the "
    "harbour at six."
)

CHATS = [
    [{"role": "user", "content": "Explain in a few sentences why the sea is salty."}],
    [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": "Où est Zürich?\n"},
        {"role": "assistant", "content": "In Switzerland."},
        {"role": "user", "content": "  And 東京? List five things to see there."},
    ],
]


def record_chat(model: Any, tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, Any]:
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    ids = inputs["input_ids"][0].tolist()
    output = model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
    return {"messages": messages, "ids": ids, "greedy": output[0, len(ids) :].tolist()}


def record_logits(model: Any, ids: torch.Tensor) -> dict[str, torch.Tensor]:
    logits = logits_of(model, ids)
    likeliest = logits.topk(LIKELIEST).indices
    others = torch.rand(logits.shape).scatter(1, likeliest, -1).topk(OTHERS).indices
    columns = torch.cat([likeliest, others], dim=1)
    return {
        "ids": ids.int(),
        "columns": columns.int(),
        "logits": logits.gather(1, columns),
        "log_sums": logits.double().logsumexp(1).float(),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    directory = parser.parse_args().model
    torch.manual_seed(0)
    model, tokenizer = load(directory), AutoTokenizer.from_pretrained(directory)
    recording = {
        "weights_crc32": zlib.crc32((directory / "model.safetensors").read_bytes()),
        "texts": [{"text": text, "ids": tokenizer.encode(text)} for text in (STORY, MIXED_TEXT)],
        "chats": [record_chat(model, tokenizer, messages) for messages in CHATS],
    }
    OUTPUT.mkdir(exist_ok=True)
    (OUTPUT / "smollm2.json").write_text(json.dumps(recording, ensure_ascii=False) + "\n", encoding="utf-8")
    save_file(record_logits(model, torch.tensor(tokenizer.encode(STORY))), OUTPUT / "smollm2.safetensors")


if __name__ == "__main__":
    main()
