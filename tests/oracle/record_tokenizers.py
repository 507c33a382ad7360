"""Train tiny tokenizers with the `tokenizers` library, and record what it makes of awkward texts.

Writes testdata/tokenizers/NAME/{tokenizer.json,expected.json}, which tests/runner/text/test_tokenizer.c
replays. The NAME-style ones have the structure of a published family, and a vocabulary of our own.
"""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, pre_tokenizers, trainers

Json = dict[str, Any]

OUTPUT = Path(__file__).resolve().parents[2] / "testdata" / "tokenizers"
MARK = "\u2581"

CORPUS = [
    "The river runs past the mill, and the miller's daughter counts the sacks of grain.",
    "She doesn't hurry: there are 120 sacks this morning, and there'll be 3456 by winter.",
    "Hello world! It's the weather that they're watching, and we've seen the rain before.",
    "When the water is high the wheel turns, and when it is low the stones stand still.",
    "def total(items):\n    return sum(item.size for item in items)\n\n",
    "for (int i = 0; i < 100; i++) {\n        total += sizes[i];\n    }\n",
    "Le caf\u00e9 pr\u00e8s du moulin est ferm\u00e9. \u6c34\u8f66\u5728\u6cb3\u8fb9\u3002",
    "aaaa aaaaaa abab ababab ... !!! 2024 1000 \U0001f642 \U0001f642",
]

TEXTS = [
    "",
    " ",
    "Hello world",
    " The miller's daughter DOESN'T hurry; they'Re late, it'\u017f so. ",
    "if (a[i] <= 10) {\n\treturn x->y + $z^2 | ~w;\r\n}\n\n\n",
    "1234567 + 89.05 = \u0663\u0664\u0665 \u00b2\u00bd \u2167",
    "\u6c34\u8f66\u5728\u6cb3\u8fb9\u3002\u304b\u306a \ud55c\uae00 \u1112\u1161\u11ab \uac00\u11a7",
    "\U0001f642\U0001f469\u200d\U0001f469\u200d\U0001f467 \U0001f1f3\U0001f1ff\ufe0f",
    "  a   b \n \n  c\t\t\u00a0d\u3000\u2028e\u0085\x0b\x1c    ",
    "a \u180e\u180eb \u180e c\u200b \ufeff",
    "cafe\u0301 caf\u00e9 a\u0307\u0323\u0301 \u0301\u212b \ufb01 \u0130 \u039f\u03a3 \uff21\u1e9e",
    "aaaaaaa abababa aaa--a-b---",
    f"{MARK}the{MARK}{MARK} <0x41> \u0120the a\x00b",
    "daughter morning",
]

# Each added token is also tried in these surroundings.
SURROUNDINGS = ["{0}", "the {0} mill", "a{0}b{0}{0} \n{0}\t \u00e9{0}. {0}_"]


def llama3_words(digits: str, letters: str = r"\p{L}") -> str:
    letter_run = r"\p{L}+" if letters == r"\p{L}" else f"[{letters}]+"
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letter_run}|{digits}"
        rf"| ?[^\s{letters}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def part(kind: str, **settings: Any) -> Json:
    return {"type": kind, **settings}


def byte_level(*, prefix: bool = False, regex: bool = True) -> Json:
    return part("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def split(regex: str, behavior: str = "Isolated", *, invert: bool = False) -> Json:
    return part("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def replace(old: str, new: str, kind: str = "String") -> Json:
    return part("Replace", pattern={kind: old}, content=new)


def metaspace(scheme: str, *, splits: bool) -> Json:
    return part("Metaspace", replacement=MARK, prepend_scheme=scheme, split=splits)


def normalizers(*steps: Json) -> Json:
    return part("Sequence", normalizers=steps)


def splitters(*steps: Json) -> Json:
    return part("Sequence", pretokenizers=steps)


def decoders(*steps: Json) -> Json:
    return part("Sequence", decoders=steps)


def special(*contents: str) -> list[AddedToken]:
    return [AddedToken(content, special=True, normalized=False) for content in contents]


@dataclass
class Recipe:
    stages: Json
    size: int = 330  # what training aims for
    model: Json = field(default_factory=dict)
    first: Sequence[str] = ()  # special tokens at the start of the vocabulary
    added: Sequence[AddedToken] = ()  # tokens after its end
    template: Sequence[str] = ()  # $A is the text
    byte_tokens: Sequence[int] = ()
    whole_words: Sequence[str] = ()  # tokens that no merge makes
    merges_as_strings: bool = False


def byte_stages(pre_tokenizer: Json, **others: Json) -> Json:
    return {"pre_tokenizer": pre_tokenizer, "decoder": byte_level(), **others}


def sentencepiece(**stages: Json) -> Recipe:
    decoder = decoders(
        replace(MARK, " "),
        part("ByteFallback"),
        part("Fuse"),
        part("Strip", content=" ", start=1, stop=0),
    )
    return Recipe(
        {"decoder": decoder, **stages},
        size=125,
        model={"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
        first=["<unk>", "<s>", "</s>"],
        added=[AddedToken("[TOOL]", normalized=True)],
        template=["<s>", "$A"],
        byte_tokens=range(256),
    )


def family_recipes() -> dict[str, Recipe]:
    def after_split(regex: str) -> Json:
        return splitters(split(regex), byte_level(regex=False))

    digits = part("Digits", individual_digits=True)
    chat = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    return {
        "gpt2-style": Recipe(
            byte_stages(byte_level(), post_processor=byte_level()),
            size=384,
            first=["<|endoftext|>"],
            merges_as_strings=True,
        ),
        "smollm2-style": Recipe(byte_stages(splitters(digits, byte_level())), first=chat),
        "llama3-style": Recipe(
            byte_stages(after_split(llama3_words(r"\p{N}{1,3}")), post_processor=byte_level()),
            model={"ignore_merges": True},
            added=special("<|begin_of_text|>", "<|eot_id|>"),
            template=["<|begin_of_text|>", "$A"],
            whole_words=["daughter", "\u0120morning"],
        ),
        "qwen2-style": Recipe(
            byte_stages(after_split(llama3_words(r"\p{N}")), normalizer=part("NFC")),
            model={"continuing_subword_prefix": "", "end_of_word_suffix": ""},
            added=[
                *special(*chat),
                AddedToken("<think>", normalized=False),
                AddedToken("<\uff5cUser\uff5c>", normalized=False),
            ],
        ),
        "qwen35-style": Recipe(
            byte_stages(after_split(llama3_words(r"\p{N}", r"\p{L}\p{M}")), normalizer=part("NFC")),
            added=special("<|im_end|>"),
        ),
        "falcon3-style": Recipe(
            byte_stages(splitters(part("Punctuation", behavior="Contiguous"), byte_level(), digits)),
            first=[">>TITLE<<", "<|endoftext|>"],
        ),
        "llama2-style": sentencepiece(
            normalizer=normalizers(part("Prepend", prepend=MARK), replace(" ", MARK))
        ),
        "mistral-style": sentencepiece(pre_tokenizer=metaspace("first", splits=False)),
    }


def component_recipes() -> dict[str, Recipe]:
    def small(stages: Json, **settings: Any) -> Recipe:
        return Recipe(stages, size=110, first=["<unk>"], model={"unk_token": "<unk>"}, **settings)

    def strip(*, left: bool, right: bool) -> Json:
        return part("Strip", strip_left=left, strip_right=right)

    always, never = metaspace("always", splits=True), metaspace("never", splits=True)
    first = metaspace("first", splits=True)
    return {
        "added-flags": Recipe(
            byte_stages(byte_level(prefix=True), normalizer=normalizers(part("NFKC"), part("Lowercase"))),
            size=290,
            added=[
                AddedToken("<l>", lstrip=True, normalized=False, special=True),
                AddedToken("<r>", rstrip=True, normalized=False),
                AddedToken("<l>b", normalized=False),
                AddedToken("Mill", single_word=True, normalized=True),
                AddedToken("\ufb01n", lstrip=True, rstrip=True, normalized=True),
                AddedToken("   ", normalized=False),
                AddedToken("\t", lstrip=True, rstrip=True, normalized=False),
            ],
            template=["<l>", "<r>", "$A", "<l>"],
        ),
        "metaspace-always": small({"normalizer": part("NFKD"), "pre_tokenizer": always, "decoder": always}),
        "metaspace-never": small({"normalizer": part("NFD"), "pre_tokenizer": never, "decoder": never}),
        "metaspace-stripped": small(
            {
                "normalizer": normalizers(strip(left=True, right=False), replace("He|[0-9]", "#", "Regex")),
                "pre_tokenizer": first,
                "decoder": decoders(first, part("Strip", content="a", start=2, stop=0)),
            }
        ),
        "missing-bytes": Recipe(
            {"normalizer": strip(left=False, right=True), "decoder": part("ByteFallback")},
            size=110,
            first=["<unk>"],
            model={"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
            byte_tokens=range(0xE0),
        ),
        "missing-symbols": Recipe({"pre_tokenizer": part("Digits", individual_digits=False)}, size=110),
    }


def untrained(recipe: Recipe) -> Json:
    model = part("BPE", vocab={}, merges=[], **recipe.model)
    return {"version": "1.0", "added_tokens": [], **recipe.stages, "model": model}


def train(recipe: Recipe) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(untrained(recipe)))
    is_byte_level = recipe.stages.get("decoder") == byte_level()
    trainer = trainers.BpeTrainer(
        vocab_size=recipe.size,
        special_tokens=list(recipe.first),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if is_byte_level else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    description: Json = json.loads(tokenizer.to_str())
    vocab = description["model"]["vocab"]
    for token in [*(f"<0x{byte:02X}>" for byte in recipe.byte_tokens), *recipe.whole_words]:
        vocab.setdefault(token, len(vocab))
    return description


def template(items: Sequence[str], tokenizer: Tokenizer) -> Json:
    single = [
        {"Sequence": {"id": "A", "type_id": 0}}
        if item == "$A"
        else {"SpecialToken": {"id": item, "type_id": 0}}
        for item in items
    ]
    tokens = {
        item: {"id": item, "ids": [tokenizer.token_to_id(item)], "tokens": [item]}
        for item in items
        if item != "$A"
    }
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    return part("TemplateProcessing", single=single, pair=pair, special_tokens=tokens)


def build(recipe: Recipe) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(train(recipe)))
    tokenizer.add_tokens(list(recipe.added))
    description: Json = json.loads(tokenizer.to_str())
    if recipe.template:
        before, last = description["post_processor"], template(recipe.template, tokenizer)
        description["post_processor"] = part("Sequence", processors=[before, last]) if before else last
    if recipe.merges_as_strings:
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    return description


def record_text(tokenizer: Tokenizer, text: str) -> Json:
    """`ids` has both of qr_encode's flags, and `plain` has neither."""
    tokenizer.encode_special_tokens = False
    ids = tokenizer.encode(text).ids
    tokenizer.encode_special_tokens = True
    plain = tokenizer.encode(text, add_special_tokens=False).ids
    return {"text": text, "ids": ids, "plain": plain, "decoded": tokenizer.decode(ids)}


def record_random_ids(tokenizer: Tokenizer, description: Json) -> list[Json]:
    """Ids that no text gives. The library loses good characters beside a broken fallback byte, and we
    keep them, so those bytes are left out."""
    generator = random.Random(1)
    choices = sorted(i for token, i in tokenizer.get_vocab().items() if not token.startswith("<0x"))
    choices.append(len(description["model"]["vocab"]) + 1000)
    streams = [generator.choices(choices, k=24) for _ in range(6)]
    return [{"ids": ids, "decoded": tokenizer.decode(ids)} for ids in streams]


def record(description: Json) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(description))
    added = [token["content"] for token in description["added_tokens"]]
    texts = TEXTS + [form.format(content) for content in added for form in SURROUNDINGS]
    return {
        "size": max(tokenizer.get_vocab().values()) + 1,
        "texts": [record_text(tokenizer, text) for text in texts],
        "streams": record_random_ids(tokenizer, description),
    }


def record_splits() -> list[Json]:
    """The words that pre-tokenizers cut, which ids show only where a merge would cross the cut."""
    text = "-a--b \u180e-\u3001\u6c34 12345\x0b{x}\n$c\u00a1\u00e9--"
    behaviors = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
    dialect = [r"\s+", r"\S+", r"[^\S\n]", r"\p{Han}", r"\d{,2}", r"\v|\u00e9|\x2d", "^.|.$", "{x}", "(?i)A"]
    components = [
        *(
            split(regex, behavior, invert=invert)
            for regex in ("-", "-*")
            for behavior in behaviors
            for invert in (False, True)
        ),
        *(split(regex) for regex in dialect),
        *(part("Punctuation", behavior=behavior) for behavior in behaviors),
        *(part("Digits", individual_digits=individual) for individual in (False, True)),
        part("Split", pattern={"String": "$c"}, behavior="Removed", invert=False),
        splitters(part("Digits", individual_digits=False), metaspace("first", splits=True)),
    ]
    records = []
    for component in components:
        tokenizer = Tokenizer.from_str(json.dumps(untrained(Recipe({"pre_tokenizer": component}))))
        words = [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)]
        records.append({"pre_tokenizer": component, "text": text, "words": words})
    return records


def write(path: Path, value: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def main() -> None:
    for name, recipe in (family_recipes() | component_recipes()).items():
        description = build(recipe)
        write(OUTPUT / name / "tokenizer.json", description)
        write(OUTPUT / name / "expected.json", record(description))
    write(OUTPUT / "splits.json", {"cases": record_splits()})


if __name__ == "__main__":
    main()
