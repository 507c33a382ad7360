"""Records testdata/auto-tokenizers/: what AutoTokenizer makes of a tokenizer's other files and older forms.

A case is a directory of some vocabularies, from there or from testdata/tokenizers, and of JSON files that it
spells out. tests/runner/text/test_tokenizer_files.c builds the same directories.
"""

import io
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from record_tokenizers import CORPUS
from tokenizers import Tokenizer
from transformers import AutoTokenizer

Json = dict[str, Any]

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
OUTPUT = TESTDATA / "auto-tokenizers"
TEXTS = [
    "The miller's  daughter 3456\n\n cafe\u0301 \u6625 ",
    " a<A>b <B> the<C> mill <|endoftext|><s> it</s>x<unk>",
    "<ud>the<ud> mill<ctl>s<|im_end|>",
]
TEMPLATE = "{{ bos_token }}a{{ eos_token }}b{{ pad_token }}{{ unk_token }}{{ image_token }}"

GPT2 = {"tokenizer.json": "tokenizers/gpt2-style/tokenizer.json"}
QWEN2 = {"tokenizer.json": "tokenizers/qwen2-style/tokenizer.json"}
LLAMA3 = {"tokenizer.json": "tokenizers/llama3-style/tokenizer.json"}
MISTRAL = {"tokenizer.json": "tokenizers/mistral-style/tokenizer.json"}
PAIR = {name: f"auto-tokenizers/{name}" for name in ("vocab.json", "merges.txt")}
PIECES = {"tokenizer.model": "auto-tokenizers/plain.model"}
TRIMMING = {"tokenizer.model": "auto-tokenizers/trimming.model"}
LLAMA = {"tokenizer_class": "LlamaTokenizer"}


def token(content: str, **flags: bool) -> Json:
    return {"content": content, "special": True, "normalized": False, **flags}


def case(copied: Json, model_type: str, settings: Json | None = None, **others: Json) -> Json:
    written = {"config": {"model_type": model_type}, "tokenizer_config": settings, **others}
    return {"copied": copied, "written": {f"{name}.json": value for name, value in written.items() if value}}


def cases() -> list[Json]:
    after = Tokenizer.from_file(str(TESTDATA / QWEN2["tokenizer.json"])).get_vocab_size()
    own = json.loads((TESTDATA / QWEN2["tokenizer.json"]).read_text())["added_tokens"]
    kept = {str(entry.pop("id")): entry for entry in own}
    listed = {"9001": token("<B>", lstrip=True, rstrip=True), "9000": token("<A>", special=False)}
    renamed = {"added_tokens_decoder": {"3": token("<C>")}, "extra_special_tokens": ["<A>"]}
    older = {"eos_token": {"content": "<B>", "lstrip": True}, "additional_special_tokens": ["<C>"]}
    return [
        case(LLAMA3, "llama", {"added_tokens_decoder": listed}),
        case(LLAMA3, "llama", {"additional_special_tokens": ["<C>", "<A>"], "pad_token": "<B>"}),
        case(LLAMA3, "llama", {"extra_special_tokens": ["<C>"], "additional_special_tokens": ["<A>"]}),
        case(
            LLAMA3,
            "llama",
            {"extra_special_tokens": {"image_token": "<C>"}, "additional_special_tokens": ["<A>"]},
        ),
        case(LLAMA3, "llama", {"add_bos_token": False, "add_eos_token": True, "eos_token": "<A>"}),
        case(LLAMA3, "llama", LLAMA),
        case(LLAMA3, "llama", {"eos_token": "<A>"}, special_tokens_map=older),
        case(
            LLAMA3,
            "llama",
            {"added_tokens_decoder": {}},
            special_tokens_map=older,
            added_tokens={"<A>": 9000},
        ),
        case(LLAMA3, "llama", added_tokens={"<B>": 9001, "<A>": 9000}),
        case(QWEN2, "qwen2"),
        case(QWEN2, "qwen2", {"split_special_tokens": True, "pad_token": None}),
        case(QWEN2, "qwen2", {"added_tokens_decoder": {**kept, str(after - 1): token("<C>")}}),
        case(GPT2, "gpt2"),
        case(GPT2, "llama", {"tokenizer_class": "GPT2TokenizerFast"}),
        case(MISTRAL, "llama", LLAMA),
        case(MISTRAL, "mistral", LLAMA),
        case(PAIR, "gpt2"),
        case(PAIR, "gpt2", {"add_prefix_space": True, "add_bos_token": True}),
        case(PAIR, "qwen2", {"added_tokens_decoder": listed, "eos_token": "<B>", "add_eos_token": True}),
        case(PIECES, "llama"),
        case(PIECES, "llama", {**LLAMA, "add_bos_token": True}, added_tokens={"<A>": 9000}),
        case(PIECES, "llama", {**LLAMA, "legacy": True, "add_eos_token": True}),
        case(PIECES, "llama", {**LLAMA, "add_prefix_space": False}),
        case(PIECES, "mistral", {**LLAMA, "legacy": False, **renamed}),
        case(TRIMMING, "llama"),
    ]


def write_vocabularies() -> None:
    Tokenizer.from_file(str(TESTDATA / GPT2["tokenizer.json"])).model.save(str(OUTPUT))
    for name, trims in (("plain", False), ("trimming", True)):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=model,
            model_type="bpe",
            vocab_size=120 if trims else 380,
            byte_fallback=not trims,
            normalization_rule_name="identity",
            remove_extra_whitespaces=trims,
            control_symbols=["<ctl>"],
            user_defined_symbols=["<ud>"],
            minloglevel=2,
        )
        (OUTPUT / f"{name}.model").write_bytes(model.getvalue())


def record(recipe: Json) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in recipe["copied"].items():
            shutil.copy(TESTDATA / source, Path(scratch) / name)
        for name, value in recipe["written"].items():
            (Path(scratch) / name).write_text(json.dumps(value))
        tokenizer = AutoTokenizer.from_pretrained(scratch)
    chat = tokenizer.apply_chat_template([{"role": "user", "content": ""}], chat_template=TEMPLATE)
    return {**recipe, "ids": [tokenizer.encode(text) for text in TEXTS], "chat": chat["input_ids"]}


def main() -> None:
    OUTPUT.mkdir(exist_ok=True)
    write_vocabularies()
    records = ",\n".join(json.dumps(record(recipe), separators=(",", ":")) for recipe in cases())
    (OUTPUT / "cases.json").write_text(
        f'{{"texts": {json.dumps(TEXTS)},\n"template": {json.dumps(TEMPLATE)},\n"cases": [\n{records}]}}\n'
    )


if __name__ == "__main__":
    main()
