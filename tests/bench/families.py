"""Times decoding of HRM-Text, Qwen3.5 and TopoGPT2 at their published shapes, with generated weights.

Run it with `make bench-families`. qrun and PyTorch take turns, and each figure is a median.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from topogpt2 import SMALL, Reference, random_weights
from topogpt2_torch import TopoGPT2
from transformers import AutoConfig, AutoModelForCausalLM

ROUNDS, DEPTH = 3, 16
HRM_TEXT = {"model_type": "hrm_text", "vocab_size": 65536, "max_position_embeddings": 4096}
QWEN3_5 = {
    "model_type": "qwen3_5_text",
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 16,
    "tie_word_embeddings": True,
}

Timer = Callable[[int], float]  # tokens a second, over so many


def generate(settings: dict[str, Any], directory: Path) -> Path:
    if not (directory / "config.json").exists():
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**settings), dtype=torch.bfloat16)
        model.save_pretrained(directory)
    return directory


def rate(step: Callable[[], object], tokens: int) -> float:
    step()
    start = time.perf_counter()
    for _ in range(tokens):
        step()
    return tokens / (time.perf_counter() - start)


def dynamic_int8(directory: Path) -> Timer:
    model = AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32).eval()
    torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, torch.qint8, inplace=True)

    def timer(tokens: int) -> float:
        prompt = torch.arange(DEPTH)[None]
        cache = model(prompt, token_type_ids=torch.ones_like(prompt), use_cache=True).cache
        return rate(lambda: model(prompt[:, :1], cache=cache, use_cache=True), tokens)

    return timer


def plain_topogpt2(directory: Path) -> Timer:
    weights = random_weights(SMALL, np.random.default_rng(0))
    tensors = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    directory.mkdir(parents=True, exist_ok=True)
    save_file(tensors, directory / "model.safetensors")
    expected = Reference(SMALL, weights).logits(np.arange(DEPTH))[-1]

    def timer(tokens: int) -> float:
        model = TopoGPT2(SMALL, tensors)
        logits = [model.step(token) for token in range(DEPTH)][-1].numpy()
        assert np.abs(logits - expected).max() <= 1e-4 * np.abs(expected).max()
        return rate(lambda: model.step(1), tokens)

    return timer


def compare(programs: Path, source: Path, kind: str, tokens: int, peer: Timer | None) -> None:
    model = source.with_name(f"{source.name}-{kind}")
    subprocess.run(
        [programs / "qquant", "convert", source, "-o", model, "-t", kind, "--force", "-q"], check=True
    )
    load = [f"--depth={DEPTH}", "--prompt-tokens=128", f"--new-tokens={tokens}", "--json"]
    rounds = []
    for _ in range(ROUNDS):
        ours = json.loads(subprocess.check_output([programs / "qrun", "bench", model, *load]))
        theirs = peer(tokens) if peer else float("nan")
        decode = ours["decode_tokens_per_s"]
        rounds.append(
            (ours["prefill_tokens_per_s"], decode, ours["bandwidth_share"], theirs, decode / theirs)
        )
    figures = map(statistics.median, zip(*rounds, strict=True))
    print(
        "| {} | {} | {:.0f} | {:.1f} | {:.0%} | {:.1f} | {:.2f} |".format(source.name, kind, *figures),
        flush=True,
    )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    programs, work = arguments.bin, arguments.work
    print("| Shape | Type | Prefill | Decode | Of bandwidth | PyTorch | Ratio |\n" + "|---" * 7 + "|")
    compare(programs, work / "topogpt2-small", "int8", 128, plain_topogpt2(work / "topogpt2-small"))
    compare(programs, generate(QWEN3_5, work / "qwen3.5-0.8b"), "int4", 64, None)
    hrm_text = generate(HRM_TEXT, work / "hrm-text-1b")
    compare(programs, hrm_text, "int4", 32, dynamic_int8(hrm_text))


if __name__ == "__main__":
    main()
