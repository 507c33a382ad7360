"""Makes tiny random models with transformers, and records the logits that it computes for them.

A recording is only worth having if a wrong implementation would miss it. So `record` also runs the model
with each of several faults, and stops unless every one moves the logits far beyond the suites' tolerance.
"""

import copy
import json
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

MODELS = Path(__file__).resolve().parents[2] / "testdata" / "models"

# The suites allow 1e-4 of the largest logit.
MIN_FAULT_EFFECT = 50 * 1e-4

Settings = dict[str, Any]
Weights = dict[str, torch.Tensor]


@dataclass
class Recipe:
    """One model of testdata/models. `settings` are keys of config.json."""

    name: str
    settings: Settings
    tokens: int = 40
    dtype: torch.dtype = torch.bfloat16
    max_shard_size: str = "1GB"
    # Misreadings of the config that the recording must expose, as changes to `settings`.
    faults: dict[str, Settings] = field(default_factory=dict)
    # Rewrites the saved config as older versions of transformers spelled it.
    respell: Callable[[Settings], Settings] | None = None
    prompt: int = 0  # tokens that all see each other
    original_names: bool = True  # or those that transformers uses in memory


def loader(config: Any) -> Any:
    return AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM


def build(settings: Settings) -> Any:
    """Returns a float32 model that attends by the plain formula."""
    config = AutoConfig.for_model(**copy.deepcopy(settings))
    return loader(config).from_config(config, dtype=torch.float32, attn_implementation="eager").eval()


def load(directory: Path, config: Settings | None = None) -> Any:
    """Loads saved weights as float32, under their own config.json unless `config` is given."""
    parsed = (
        AutoConfig.for_model(**copy.deepcopy(config)) if config else AutoConfig.from_pretrained(directory)
    )
    return (
        loader(parsed)
        .from_pretrained(directory, config=parsed, dtype=torch.float32, attn_implementation="eager")
        .eval()
    )


def is_norm_weight(name: str, weight: torch.Tensor) -> bool:
    return weight.dim() == 1 and name.endswith(".weight")


@torch.no_grad()
def randomize(model: Any, generator: torch.Generator) -> None:
    """Gives every weight a say: transformers' own start has unit norms, no biases and flat attention."""
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if is_norm_weight(name, weight):
            weight.add_(0.3 * noise)  # some families store a gain less 1
        elif name.endswith("A_log"):
            weight.copy_(noise * 0.5 - 2.5)  # or the state would forget at once
        elif name.endswith("linear_attn.out_proj.weight"):
            weight.copy_(0.5 * noise * weight.shape[1] ** -0.5)  # or it would swamp the stream
        elif weight.dim() == 3:
            weight.copy_(0.5 * noise)
        elif weight.dim() == 1:
            weight.copy_(0.4 * noise)
        elif weight is model.get_input_embeddings().weight:
            weight.copy_(0.5 * noise)
        else:
            weight.copy_(noise * model.config.get_text_config().hidden_size ** -0.5)


@torch.no_grad()
def logits_of(model: Any, ids: torch.Tensor, prompt: int = 0) -> torch.Tensor:
    mask = {"token_type_ids": (torch.arange(len(ids)) < prompt)[None].long()} if prompt else {}
    return model(ids[None].long(), use_cache=False, **mask).logits[0].float()


def distance(logits: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest difference, as a share of the largest logit."""
    return float((logits - expected).abs().max() / expected.abs().max())


def pair_neighbours(weights: Weights, head_dim: int) -> Weights:
    """Reorders q and k so that the model computes RoPE on neighbours, not on a head's two halves."""
    order = torch.cat([torch.arange(0, head_dim, 2), torch.arange(1, head_dim, 2)])
    return {
        name: weight.unflatten(0, (-1, head_dim))[:, order].flatten(0, 1)
        for name, weight in weights.items()
        if name.split(".")[-2] in ("q_proj", "k_proj", "q_norm", "k_norm")
    }


def faulty_models(recipe: Recipe, model: Any) -> Iterator[tuple[str, Any]]:
    """Yields the model as each of several wrong implementations would compute it."""
    weights = model.state_dict()

    def variant(settings: Settings, changed_weights: Weights) -> Any:
        faulty = build(recipe.settings | settings)
        faulty.load_state_dict(weights | changed_weights)
        return faulty

    for fault, settings in recipe.faults.items():
        yield fault, variant(settings, {})
    for name, weight in model.named_parameters():
        if weight.dim() == 1 and ".visual." not in name:
            neutral = torch.full_like(
                weight, round(float(weight.detach().mean())) if is_norm_weight(name, weight) else 0
            )
            yield f"dropping {name}", variant({}, {name: neutral})
    if (
        getattr(model.config, "rope_parameters", None)
        and hasattr(model.base_model, "layers")
        and hasattr(model.base_model.layers[0], "self_attn")
    ):
        head_dim = model.base_model.layers[0].self_attn.head_dim
        yield "the wrong RoPE pairing", variant({}, pair_neighbours(weights, head_dim))


def check_faults_show(recipe: Recipe, model: Any, ids: torch.Tensor, expected: torch.Tensor) -> str:
    """Returns a note on the fault that is hardest to see."""
    effect, fault = min(
        (distance(logits_of(faulty, ids, recipe.prompt), expected), fault)
        for fault, faulty in faulty_models(recipe, model)
    )
    note = f"{fault} moves the logits by {effect:.3f}"
    assert effect >= MIN_FAULT_EFFECT, f"{recipe.name}: too weak a recording: {note}"
    return note


def save_weights(recipe: Recipe, model: Any, directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    model.to(recipe.dtype).save_pretrained(
        directory, max_shard_size=recipe.max_shard_size, save_original_format=recipe.original_names
    )
    (directory / "generation_config.json").unlink()


def save_expected(directory: Path, ids: torch.Tensor, logits: torch.Tensor, prompt: int = 0) -> None:
    marks = {"prompt": ids[:prompt].int()} if prompt else {}
    save_file({"ids": ids.int(), "logits": logits.contiguous(), **marks}, directory / "expected.safetensors")


def save_old_config(directory: Path, config: Settings, check: Callable[[Any], bool]) -> None:
    assert check(load(directory, config)), f"{directory}: spellings differ"
    (directory / "config.old.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")


def record(recipe: Recipe) -> None:
    """Writes the recipe's directory. The logits come from the saved weights, rounding and all."""
    transformers.logging.disable_progress_bar()
    generator = torch.Generator().manual_seed(zlib.crc32(recipe.name.encode()))
    directory = MODELS / recipe.name
    model = build(recipe.settings)
    randomize(model, generator)
    save_weights(recipe, model, directory)

    model = load(directory)
    ids = torch.randint(model.config.get_text_config().vocab_size, (recipe.tokens,), generator=generator)
    expected = logits_of(model, ids, recipe.prompt)
    note = check_faults_show(recipe, model, ids, expected)
    save_expected(directory, ids, expected, recipe.prompt)
    if recipe.respell:
        config = recipe.respell(json.loads((directory / "config.json").read_text()))
        save_old_config(
            directory, config, lambda old: torch.equal(logits_of(old, ids, recipe.prompt), expected)
        )
    print(f"{recipe.name}: at the least, {note}")
