"""Records testdata/adapters: random LoRA adapters for testdata/models, and the logits after PEFT merges them.

Usage: record_adapters.py [NAME...]
"""

import json
import shutil
import sys
import warnings
import zlib
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from tiny_models import MIN_FAULT_EFFECT, MODELS, Settings, distance, load, logits_of, save_expected

ADAPTERS = MODELS.parent / "adapters"
ATTENTION = ["q_proj", "v_proj"]
TABLES = ["embed_tokens", "lm_head"]


@dataclass
class Recipe:
    name: str
    base: str
    settings: Settings = field(default_factory=dict)
    new_tokens: int = 0
    dtype: torch.dtype = torch.float32


RECIPES = [
    Recipe("all-linear", "llama-linear", {"target_modules": "all-linear"}),
    Recipe(
        "patterns",
        "mistral",
        {
            "target_modules": [*ATTENTION, "up_proj"],
            "use_rslora": True,
            "rank_pattern": {"layers.1.self_attn.q_proj": 5, "q_proj": 2, "proj": 7},
            "alpha_pattern": {r"^model\.layers\.0\..*": 11.5, "up_proj": 1},
        },
        dtype=torch.bfloat16,
    ),
    Recipe("biases", "llama-bias", {"lora_bias": True, "layers_to_transform": [1]}),
    Recipe("trained-biases", "qwen2-sliding", {"bias": "all", "modules_to_save": ["norm"]}),
    Recipe("grown", "llama-yarn", {"modules_to_save": TABLES}, new_tokens=5),
    Recipe("grown-tied", "qwen2", new_tokens=3),
    Recipe("grown-tied-factors", "qwen2", {"target_modules": [*ATTENTION, *TABLES]}, new_tokens=3),
    Recipe("grown-embedding-apart", "qwen2", {"modules_to_save": ["embed_tokens"]}, new_tokens=3),
    Recipe("head-apart", "qwen2", {"modules_to_save": ["lm_head"]}),
    Recipe("kept-tied", "qwen2", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    Recipe("gpt2", "gpt2", {"target_modules": ["c_attn", "c_proj", "c_fc", "wte", "wpe"]}),
    Recipe("qwen3.5", "qwen3.5", {"target_modules": "all-linear", "modules_to_save": TABLES}, new_tokens=2),
    Recipe("hrm-text", "hrm-text", {"target_modules": [*ATTENTION, "gate_proj", "o_proj"]}),
]


def load_base(recipe: Recipe) -> Any:
    model = load(MODELS / recipe.base)
    if recipe.new_tokens:
        size = model.get_input_embeddings().num_embeddings + recipe.new_tokens
        model.resize_token_embeddings(size, mean_resizing=False)
    return model


@torch.no_grad()
def save_adapter(recipe: Recipe) -> None:
    directory = ADAPTERS / recipe.name
    settings = {"r": 3, "lora_alpha": 6, "target_modules": ATTENTION} | recipe.settings
    model = get_peft_model(load_base(recipe), LoraConfig(**settings))
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = (weight + 0.08 * torch.randn(weight.shape)).to(recipe.dtype)
    shutil.rmtree(directory, ignore_errors=True)
    model.save_pretrained(str(directory))
    (directory / "README.md").unlink()
    path = directory / "adapter_config.json"
    config = json.loads(path.read_text()) | {"base_model_name_or_path": recipe.base}
    config["rank_pattern"] = settings.get("rank_pattern", {})  # in the order in which they were applied
    path.write_text(json.dumps(config, indent=2) + "\n")


def record(recipe: Recipe) -> None:
    torch.manual_seed(zlib.crc32(recipe.name.encode()))
    save_adapter(recipe)
    directory = ADAPTERS / recipe.name
    base = load_base(recipe)
    vocab = base.get_input_embeddings().num_embeddings
    ids = torch.cat([torch.randint(vocab, (11,)), torch.tensor([vocab - 1])])
    prompt = 5 if getattr(base.config, "prefix_lm", False) else 0
    unadapted = logits_of(base, ids, prompt)
    merged = PeftModel.from_pretrained(base, directory).merge_and_unload()
    expected = logits_of(merged, ids, prompt)
    effect = distance(unadapted, expected)
    assert effect >= MIN_FAULT_EFFECT, f"{recipe.name}: too weak an adapter"
    save_expected(directory, ids, expected, prompt)
    print(f"{recipe.name}: the adapter moves the logits by {effect:.3f}")


def main() -> None:
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    recipes = {recipe.name: recipe for recipe in RECIPES}
    for name in sys.argv[1:] or recipes:
        record(recipes[name])


if __name__ == "__main__":
    main()
