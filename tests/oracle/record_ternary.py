"""Records testdata/ternary: a tiny random checkpoint in each form that models trained ternary come in.

Usage: record_ternary.py [NAME...]
"""

import json
import shutil
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from onebit_reference import OneBitModel, ternarize
from record_models import YARN_ROPE, decoder, old_spelling, without
from safetensors.torch import load_file, save_file
from ternary_models import effective_weights, fine_faults, gross_faults, load_as_float, steady_ids
from tiny_models import MODELS, Settings, Weights, build, distance, logits_of, randomize
from transformers.integrations.bitnet import pack_weights

CHECKPOINTS = MODELS.parent / "ternary"
TOKENS = 36
INT8_GROUP = 32

# The tolerances of tests/runner/model/test_ternary_checkpoints.c, and how far beyond them a fault must land.
EXACT_TOLERANCE, FINE_FAULT_FACTOR = 1e-4, 50
FAST_MEDIAN_TOLERANCE, GROSS_FAULT_FACTOR = 0.02, 4

BITLINEAR = {"quant_method": "bitnet", "linear_class": "bitlinear"}
OFFLINE = {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "offline"}
ONLINE = OFFLINE | {"quantization_mode": "online"}


@dataclass
class Recipe:
    """One checkpoint. Without `quantization` it holds unpacked floats."""

    name: str
    settings: Settings
    quantization: Settings = field(default_factory=dict)
    # The rows and columns of unpacked floats that share a scale. None stands for all.
    block: tuple[int | None, int | None] = (None, None)
    ternary_ends: bool = False
    dtype: torch.dtype = torch.bfloat16
    as_onebit: bool = False

    def is_ternary(self, name: str) -> bool:
        if self.ternary_ends and name in ("model.embed_tokens.weight", "lm_head.weight"):
            return True
        left_in_float = self.quantization.get("modules_to_not_convert", ["lm_head"])
        is_linear = name.endswith(("_proj.weight", "lm_head.weight"))
        return is_linear and not any(module in name for module in left_in_float)


RECIPES = [
    Recipe("packed-bitlinear", decoder("llama", attention_bias=True), BITLINEAR),
    Recipe("packed-default", decoder("llama", num_hidden_layers=1), without(BITLINEAR, "linear_class")),
    Recipe("packed-offline", decoder("bitnet", tie_word_embeddings=True), OFFLINE),
    # A list that leaves out the head makes it bit-linear too.
    Recipe(
        "packed-head",
        decoder("llama", num_hidden_layers=1, vocab_size=68),
        BITLINEAR | {"use_rms_norm": True, "modules_to_not_convert": ["up_proj"]},
    ),
    Recipe("master", decoder("bitnet", tie_word_embeddings=True, intermediate_size=64), ONLINE),
    Recipe(
        "master-rms-norm",
        decoder("llama", attention_bias=True, intermediate_size=40),
        ONLINE
        | {
            "use_rms_norm": True,
            "rms_norm_eps": 0.01,
            "modules_to_not_convert": ["lm_head", "model.layers.0.self_attn.k_proj", "model.layers.1.mlp"],
        },
    ),
    Recipe(
        "master-1bitllm",
        decoder(
            "bitnet",
            hidden_act="silu",
            hidden_size=24,
            intermediate_size=70,
            num_key_value_heads=2,
            tie_word_embeddings=True,
        ),
        ONLINE,
        dtype=torch.float16,
        as_onebit=True,
    ),
    Recipe("unpacked-tensor", decoder("llama", num_hidden_layers=1)),
    Recipe(
        "unpacked-row",
        decoder("llama", num_hidden_layers=1, intermediate_size=70),
        block=(1, None),
        dtype=torch.float16,
    ),
    Recipe(
        "unpacked-group",
        decoder(
            "qwen3",
            vocab_size=35,
            hidden_size=256,
            intermediate_size=24,
            head_dim=16,
            num_hidden_layers=1,
            rope_parameters=YARN_ROPE,
        ),
        block=(1, 128),
        ternary_ends=True,
    ),
]


def random_trits(shape: torch.Size, generator: torch.Generator) -> torch.Tensor:
    return torch.randint(-1, 2, shape, generator=generator).float()


def unpacked_floats(recipe: Recipe, weight: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    rows, cols = (min(size or whole, whole) for size, whole in zip(recipe.block, weight.shape, strict=True))
    factors = 0.7 + torch.rand(weight.shape[0] // rows, weight.shape[1] // cols, generator=generator)
    scales = weight.std() * factors.repeat_interleave(rows, 0).repeat_interleave(cols, 1)
    return random_trits(weight.shape, generator) * scales


def exact_in_int8(weight: torch.Tensor) -> torch.Tensor:
    """A similar matrix that a default conversion holds exactly, so that it can meet the same tolerances."""
    step = 2 ** torch.log2(weight.abs().amax(dim=1).mean() / 127).round()
    groups = weight.split(INT8_GROUP, dim=1)
    return torch.cat([(g * 127 / g.abs().amax(dim=1, keepdim=True)).round() for g in groups], dim=1) * step


def stored_layer(recipe: Recipe, weight: torch.Tensor, generator: torch.Generator) -> Weights:
    """The tensors that stand for one ternary matrix, named within their layer."""
    quantization = recipe.quantization
    if not quantization:
        return {"weight": unpacked_floats(recipe, weight, generator)}
    scale = weight.std() * (1.2 + torch.rand(1, generator=generator))
    if quantization.get("quantization_mode") == "online":
        # Rows differ in size, so that an absmean of less than the whole tensor gives other trits.
        layer = {"weight": weight * (1 + 2 * torch.rand(len(weight), 1, generator=generator))}
    else:
        multiplies = quantization.get("linear_class") == "autobitlinear"
        packed = pack_weights(random_trits(weight.shape, generator))
        layer = {"weight": packed, "weight_scale": scale if multiplies else 1 / scale}
    if quantization.get("use_rms_norm"):
        layer["rms_norm.weight"] = 1 + 0.3 * torch.randn(weight.shape[1], generator=generator)
    return layer


def save_checkpoint(directory: Path, config: Settings, weights: Weights) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    (directory / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    save_file(weights, directory / "model.safetensors", metadata={"format": "pt"})


def make_checkpoint(recipe: Recipe, directory: Path, generator: torch.Generator) -> None:
    model = build(recipe.settings)
    randomize(model, generator)
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    weights |= {
        name: exact_in_int8(w) for name, w in weights.items() if w.dim() == 2 and not recipe.is_ternary(name)
    }
    for name in list(filter(recipe.is_ternary, weights)):
        layer = stored_layer(recipe, weights[name], generator)
        weights |= {name.removesuffix("weight") + part: tensor for part, tensor in layer.items()}
    config = json.loads(model.config.to_json_string()) | {
        "architectures": [type(model).__name__],
        "dtype": str(recipe.dtype).removeprefix("torch."),
    }
    if recipe.quantization:
        config["quantization_config"] = recipe.quantization
    rounded = {name: w.to(recipe.dtype) if w.is_floating_point() else w for name, w in weights.items()}
    save_checkpoint(directory, config, rounded)


def respell_as_onebit(directory: Path) -> None:
    """Gives a BitNet checkpoint the config and the tensor names of 1bitLLM's."""
    config = old_spelling(json.loads((directory / "config.json").read_text()))
    config = without(config, "quantization_config") | {
        "model_type": "llama",
        "architectures": ["BitnetForCausalLM"],
        "weight_bits": 1,
        "input_bits": 8,
    }
    weights = {
        name.replace("attn_sub_norm", "inner_attn_ln").replace(
            "ffn_sub_norm", "ffn_layernorm"
        ): weight.clone()
        for name, weight in load_file(directory / "model.safetensors").items()
    }
    save_checkpoint(directory, config, weights)


def onebit_recording(directory: Path, ids: torch.Tensor, twin: Weights) -> Weights:
    """NumPy's answers, which must agree with those of `twin`: transformers' BitNet, run with SiLU."""
    reference = OneBitModel(directory)
    answers = {name: ternarize(reference.weights[name]) for name in twin if name != "logits"}
    answers["logits"] = reference.logits(ids.tolist())
    recording = {name: torch.from_numpy(values).float() for name, values in answers.items()}
    assert all(distance(recording[name], twin[name]) < EXACT_TOLERANCE / 10 for name in twin)
    return recording


def median_distance(logits: torch.Tensor, expected: torch.Tensor) -> float:
    """The median position's largest difference, as a share of the largest logit."""
    return float((logits - expected).abs().amax(dim=1).median() / expected.abs().max())


def check_faults_show(model: Any, ids: torch.Tensor, expected: torch.Tensor) -> str:
    """Measures each fault as the check that must expose it does. Returns a note on the least visible."""
    notes = []
    for faults, measure, least in (
        (gross_faults(model), median_distance, GROSS_FAULT_FACTOR * FAST_MEDIAN_TOLERANCE),
        (fine_faults(model), distance, FINE_FAULT_FACTOR * EXACT_TOLERANCE),
    ):
        effect, fault = min((measure(logits_of(faulty, ids), expected), fault) for fault, faulty in faults)
        notes.append(f"{fault} gives a {measure.__name__} of {effect:.4f}")
        assert effect >= least, f"too weak a recording: {notes[-1]}"
    return "; ".join(notes)


def compact(weight: torch.Tensor) -> torch.Tensor:
    """The same values in 16 bits, if those hold them."""
    narrow = (weight.to(dtype) for dtype in (torch.bfloat16, torch.float16))
    return next((candidate for candidate in narrow if torch.equal(candidate.float(), weight)), weight)


def record(recipe: Recipe) -> None:
    generator = torch.Generator().manual_seed(zlib.crc32(recipe.name.encode()))
    directory = CHECKPOINTS / recipe.name
    make_checkpoint(recipe, directory, generator)

    model = load_as_float(directory)
    ids = steady_ids(model, TOKENS, generator)
    logits = logits_of(model, ids)
    note = check_faults_show(model, ids, logits)
    stored = {name: weight.detach() for name, weight in model.named_parameters() if recipe.is_ternary(name)}
    weights = effective_weights(model) if recipe.quantization else stored
    recording = {"logits": logits} | {name: compact(weight) for name, weight in weights.items()}
    if recipe.as_onebit:
        respell_as_onebit(directory)
        recording = onebit_recording(directory, ids, recording)
    save_file(recording | {"ids": ids.int()}, directory / "expected.safetensors")
    print(f"{recipe.name}: at the least, {note}")


def main() -> None:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.compiler.set_stance("force_eager")
    recipes = {recipe.name: recipe for recipe in RECIPES}
    for name in sys.argv[1:] or recipes:
        record(recipes[name])


if __name__ == "__main__":
    main()
