"""Records testdata/sampling.json: what transformers' logits processors and generate() do.

Usage: record_sampling.py
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
Settings = dict[str, Any]

# Five of the sampler's blocks of 128 and a short one: a top-k may be under or over their number.
VOCAB = 700
FILTERS: list[Settings] = [
    {"temperature": 1.0},
    {"temperature": 1.7},
    {"top_k": 1},
    {"top_k": 4},
    {"top_k": 50, "temperature": 0.6},
    {"top_k": 5000},
    {"top_p": 0.0},
    {"top_p": 0.3},  # past the tie, which transformers would split as its sort happens to fall
    {"top_p": 0.95},
    {"top_p": 0.8, "temperature": 2.0},
    {"top_p": 0.7, "top_k": 12},
    {"min_p": 0.05},
    {"min_p": 1.0},
    {"min_p": 0.2, "top_p": 0.6, "temperature": 1.5},
    {"typical_p": 0.2},
    {"typical_p": 0.7, "top_k": 30, "temperature": 0.7},
    {"epsilon_cutoff": 0.01},
    {"epsilon_cutoff": 0.9},
    {"eta_cutoff": 0.3},
    {"typical_p": 0.5, "epsilon_cutoff": 0.005, "eta_cutoff": 0.02},
    {"repetition_penalty": 1.3},
    {"repetition_penalty": 0.7, "top_k": 20},
    {"no_repeat_ngram_size": 1, "top_k": 10},
    {"no_repeat_ngram_size": 2, "top_k": 10},
    {"no_repeat_ngram_size": 3, "top_k": 10},
    {"no_repeat_ngram_size": 40, "top_k": 10},
    {
        "repetition_penalty": 1.15,
        "no_repeat_ngram_size": 3,
        "temperature": 0.8,
        "top_k": 40,
        "top_p": 0.9,
        "min_p": 0.02,
    },
]
PROMPT = [5, 77, 301, 12, 150]
NEW_TOKENS = 60


def probabilities(
    model: Any, settings: Settings, logits: torch.Tensor, history: list[int]
) -> dict[str, float]:
    """The tokens that can be drawn. transformers picks the processors, so their order is its own too."""
    config = transformers.GenerationConfig(**{"do_sample": True, "top_k": 0, **settings})
    model._prepare_special_tokens(config, device="cpu")
    processors = model._get_logits_processor(config, len(history), device="cpu")
    chances = processors(torch.tensor([history]), logits[None].clone())[0].double().softmax(-1)
    return {str(token): float(f"{chance:.7g}") for token, chance in enumerate(chances.tolist()) if chance > 0}


def record_filters(model: Any) -> Settings:
    logits = torch.randn(VOCAB, generator=torch.Generator().manual_seed(1)) * 2
    ranked = logits.argsort(descending=True).tolist()
    logits[ranked[4]] = logits[ranked[3]]  # a tie at the edge of top_k = 4
    # Likely tokens, so that bans show, and a negative logit; each n-gram size bans a different set.
    a, b, c, d, e = ranked[0], ranked[1], ranked[2], ranked[5], ranked[400]
    history = [a, b, c, e, b, d, e, a, b]
    cases = [{"settings": s, "probabilities": probabilities(model, s, logits, history)} for s in FILTERS]
    return {"logits": [float(f"{x:.9g}") for x in logits.tolist()], "history": history, "cases": cases}


def continuation(model: Any, settings: Settings) -> list[int]:
    ids = model.generate(torch.tensor([PROMPT]), max_new_tokens=NEW_TOKENS, do_sample=False, **settings)
    return list(ids[0, len(PROMPT) :].tolist())


def record_generation(model: Any) -> Settings:
    plain = continuation(model, {})
    stops = [plain[20], plain[6]]
    variants: list[Settings] = [
        {},
        {"repetition_penalty": 1.5},
        {"repetition_penalty": 0.3, "no_repeat_ngram_size": 2},
        {"no_repeat_ngram_size": 1},
        {"eos_token_id": stops},
        {"eos_token_id": stops, "min_new_tokens": 6},
        {"eos_token_id": stops, "min_new_tokens": 7},
        {"eos_token_id": stops, "min_length": len(PROMPT) + 7},
        {"bad_words_ids": [plain[3:5], [plain[1] + 1, plain[2]]]},
        {"bad_words_ids": [[plain[1]]], "eos_token_id": plain[1]},
        {"suppress_tokens": [plain[9], plain[2]]},
        {"begin_suppress_tokens": [plain[0], plain[2]]},
        {"sequence_bias": [[[9, 21, 7], 50.0], [[9], 2.5]], "repetition_penalty": 1.2},
        {"forced_eos_token_id": 3},
    ]
    cases = [{"settings": s, "token_ids": continuation(model, s)} for s in variants]
    # min_new_tokens = 6 changes nothing, and min_length does what min_new_tokens = 7 does.
    if len({str(case["token_ids"]) for case in cases}) != len(cases) - 2:
        raise SystemExit("some setting has no effect on this prompt")
    return {"prompt": PROMPT, "max_new_tokens": NEW_TOKENS, "cases": cases}


def main() -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(TESTDATA / "models/llama", dtype=torch.float32)
    recorded = {"filters": record_filters(model), "generation": record_generation(model)}
    (TESTDATA / "sampling.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
