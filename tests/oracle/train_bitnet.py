"""Trains a small BitNet b1.58 and its tokenizer on a text, for check_ternary.py to check.

It is saved twice: as master weights in OUTPUT, and packed in OUTPUT-packed. Training lasts a set time,
so no two runs give the same weights.
"""

import argparse
import copy
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import BitNetConfig, BitNetForCausalLM, BitNetQuantConfig
from transformers.integrations.bitnet import AutoBitLinear, WeightQuant, pack_weights

END_OF_TEXT = "<|endoftext|>"
VOCABULARY, CONTEXT, BATCH = 2048, 256, 4
PEAK_RATE, WARMUP_SHARE = 2e-3, 0.05
STEPS_PER_REPORT = 50


def train_tokenizer(text: Path) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END_OF_TEXT],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train([str(text)], trainer)
    return tokenizer


def new_model(tokenizer: Tokenizer) -> Any:
    """Returns a model whose projections round their weights and inputs at every step."""
    settings: dict[str, Any] = {
        "architectures": ["BitNetForCausalLM"],
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 256,
        "intermediate_size": 576,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
        "tie_word_embeddings": True,
        "bos_token_id": None,
        "eos_token_id": tokenizer.token_to_id(END_OF_TEXT),
    }
    model = BitNetForCausalLM(BitNetConfig(**settings))
    for name, module in list(model.model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            ternary = AutoBitLinear(module.in_features, module.out_features, bias=False, online_quant=True)
            ternary.weight = module.weight
            model.model.set_submodule(name, ternary)
    return model


def learning_rate(progress: float) -> float:
    return PEAK_RATE * min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))


def train(model: Any, ids: torch.Tensor, seconds: float) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.05, fused=True)
    windows = ids.unfold(0, CONTEXT, 1)
    start, step = time.monotonic(), 0
    while (progress := (time.monotonic() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = learning_rate(progress)
        batch = windows[torch.randint(len(windows), (BATCH,))]
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        if step % STEPS_PER_REPORT == 0:
            print(f"step {step}, {progress:.0%}: loss {loss.item():.3f}", flush=True)
    print(f"{model.num_parameters()} parameters, trained on {step * BATCH * CONTEXT} tokens")


def packed_projections(model: Any) -> dict[str, torch.Tensor]:
    packed = {}
    for name, module in model.named_modules():
        if isinstance(module, AutoBitLinear):
            effective = WeightQuant.apply(module.weight.detach())
            packed[f"{name}.weight"] = pack_weights(effective.sign())
            packed[f"{name}.weight_scale"] = effective.abs().max().reshape(1).bfloat16()
    return packed


def save(model: Any, tokenizer: Tokenizer, mode: str, directory: Path) -> None:
    """Saves as Microsoft's checkpoints are: in bfloat16, with the head left to the embedding."""
    config = copy.deepcopy(model.config)
    config.dtype = "bfloat16"
    config.quantization_config = BitNetQuantConfig(linear_class="autobitlinear", quantization_mode=mode)
    config.save_pretrained(directory)
    weights = {name: weight.detach().bfloat16() for name, weight in model.named_parameters()}
    if mode == "offline":
        weights |= packed_projections(model)
    save_file(weights, directory / "model.safetensors", metadata={"format": "pt"})
    tokenizer.save(str(directory / "tokenizer.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="about a megabyte of text")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seconds", type=float, default=240, help="how long to train")
    arguments = parser.parse_args()
    torch.compiler.set_stance("force_eager")
    torch.manual_seed(0)
    tokenizer = train_tokenizer(arguments.text)
    ids = torch.tensor(tokenizer.encode(arguments.text.read_text(encoding="utf-8-sig")).ids)
    model = new_model(tokenizer)
    train(model, ids, arguments.seconds)
    save(model, tokenizer, "online", arguments.output)
    save(model, tokenizer, "offline", arguments.output.with_name(f"{arguments.output.name}-packed"))


if __name__ == "__main__":
    main()
