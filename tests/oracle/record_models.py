"""Records testdata/models: a tiny random model for each architecture and each setting that changes it.

Usage: record_models.py [NAME...]
"""

import sys

import torch
from tiny_models import Recipe, Settings, record

NO_SPECIAL_TOKENS = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
PLAIN_ROPE = {"rope_type": "default", "rope_theta": 500.0}
LLAMA3_ROPE = PLAIN_ROPE | {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN_ROPE = PLAIN_ROPE | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
TUNED_YARN_ROPE = YARN_ROPE | {
    "beta_fast": 6.0,
    "beta_slow": 2.0,
    "mscale": 1.5,
    "mscale_all_dim": 0.5,
    "truncate": False,
}


def decoder(model_type: str, **settings: object) -> Settings:
    """The config of a small model of a family that spells its keys as Llama does."""
    return {
        "model_type": model_type,
        "vocab_size": 67,
        "hidden_size": 32,
        "intermediate_size": 72,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 256,
        "rope_parameters": PLAIN_ROPE,
        "tie_word_embeddings": False,
        **NO_SPECIAL_TOKENS,
        **settings,
    }


def gpt2(**settings: object) -> Settings:
    return {"model_type": "gpt2", "vocab_size": 67, "n_positions": 96, **NO_SPECIAL_TOKENS, **settings}


def hrm_text(**settings: object) -> Settings:
    shape = {"head_dim": 24, "H_cycles": 2, "L_cycles": 3, "embedding_scale": 3.0}
    return without(decoder("hrm_text", **(shape | settings)), "num_key_value_heads")


def qwen3_5_text(**settings: object) -> Settings:
    rope = PLAIN_ROPE | {"partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1], "mrope_interleaved": True}
    delta = {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 12}
    shape = {"num_hidden_layers": 4, "head_dim": 32, "linear_value_head_dim": 20, "rope_parameters": rope}
    # With a small epsilon, a first token's output follows the sign of q . k, which any rounding may flip.
    return decoder("qwen3_5_text", rms_norm_eps=0.01, **(shape | delta | settings))


TINY_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2, "patch_size": 2}
TINY_VISION |= {"out_hidden_size": 32, "num_position_embeddings": 4}


def without(settings: Settings, *keys: str) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys}


def old_spelling(config: Settings) -> Settings:
    """The config as transformers 4 wrote it, leaving out the lists that it can derive."""
    old = without(config, "rope_parameters", "dtype", "layer_types", "no_rope_layers", "transformers_version")
    rope = config["rope_parameters"]
    type_key = "rope_type" if rope["rope_type"] == "llama3" else "type"
    scaling = without(rope, "rope_type", "rope_theta") | {type_key: rope["rope_type"]}
    return old | {
        "torch_dtype": config["dtype"],
        "rope_theta": rope["rope_theta"],
        "rope_scaling": None if rope["rope_type"] == "default" else scaling,
    }


def scaled_llama(name: str, rope: Settings, *optional_keys: str, **faults: Settings) -> Recipe:
    """A Llama whose recording shows the loss of the scaling, and of each optional key."""
    wrong_ropes = {"dropping the scaling": PLAIN_ROPE}
    wrong_ropes |= {f"dropping {key}": without(rope, key) for key in optional_keys}
    wrong_ropes |= {f"a wrong {key}": rope | change for key, change in faults.items()}
    return Recipe(
        name,
        decoder("llama", rope_parameters=rope),
        tokens=72,
        faults={fault: {"rope_parameters": wrong} for fault, wrong in wrong_ropes.items()},
        respell=old_spelling,
    )


RECIPES = [
    Recipe(
        "llama",
        decoder(
            "llama",
            vocab_size=400,
            hidden_size=64,
            intermediate_size=172,
            num_attention_heads=4,
            num_key_value_heads=2,
        ),
        tokens=75,
        faults={"the default theta": {"rope_parameters": PLAIN_ROPE | {"rope_theta": 10000.0}}},
        respell=old_spelling,
    ),
    scaled_llama("llama-llama3", LLAMA3_ROPE, band={"high_freq_factor": 8.0}),
    scaled_llama("llama-linear", PLAIN_ROPE | {"rope_type": "linear", "factor": 4.0}),
    scaled_llama("llama-yarn", YARN_ROPE, amplitude={"attention_factor": 1.0}),
    scaled_llama(
        "llama-yarn-tuned", TUNED_YARN_ROPE, "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"
    ),
    scaled_llama("llama-yarn-factor", TUNED_YARN_ROPE | {"attention_factor": 0.8}, "attention_factor"),
    Recipe(
        "llama-bias",
        decoder("llama", attention_bias=True, mlp_bias=True, num_key_value_heads=2, rms_norm_eps=0.05),
        dtype=torch.float16,
        faults={"the default epsilon": {"rms_norm_eps": 1e-6}},
        respell=old_spelling,
    ),
    Recipe(
        "mistral",
        decoder("mistral", head_dim=24, num_attention_heads=4, num_key_value_heads=2, sliding_window=19),
        tokens=150,
        faults={f"a window of {size}": {"sliding_window": size} for size in (None, 18, 20)},
        respell=old_spelling,
    ),
    Recipe(
        "qwen2",
        # Published Qwen2 configs name a window and leave it switched off.
        decoder(
            "qwen2",
            hidden_size=48,
            num_attention_heads=3,
            max_position_embeddings=512,
            tie_word_embeddings=True,
        ),
        tokens=300,
        respell=lambda config: old_spelling(config) | {"sliding_window": 8, "max_window_layers": 1},
    ),
    Recipe(
        "qwen2-sliding",
        decoder("qwen2", num_hidden_layers=3, use_sliding_window=True, sliding_window=7, max_window_layers=1),
        faults={f"sliding from layer {first}": {"max_window_layers": first} for first in (0, 2, 3)},
        respell=old_spelling,
    ),
    Recipe("qwen3", decoder("qwen3", head_dim=128), max_shard_size="60KB", respell=old_spelling),
    Recipe(
        "smollm3",
        decoder("smollm3", num_hidden_layers=5, head_dim=64, tie_word_embeddings=True),
        faults={"RoPE in every layer": {"no_rope_layers": [1] * 5}},
        respell=old_spelling,
    ),
    Recipe(
        "gpt2",
        gpt2(n_embd=48, n_head=4, n_layer=2),
        tokens=96,
        dtype=torch.float16,
        faults={"unscaled scores": {"scale_attn_weights": False}},
    ),
    Recipe(
        "gpt2-layer-scaled",
        gpt2(n_embd=32, n_head=2, n_layer=3, n_inner=72, scale_attn_by_inverse_layer_idx=True),
        faults={"one scale for all layers": {"scale_attn_by_inverse_layer_idx": False}},
    ),
    Recipe(
        "hrm-text",
        hrm_text(),
        prompt=13,
        faults={
            "a causal prompt": {"prefix_lm": False},
            "swapped cycles": {"H_cycles": 3, "L_cycles": 2},
            "an unscaled embedding": {"embedding_scale": 1.0},
        },
        respell=lambda config: (
            without(old_spelling(config), "num_layers_per_stack") | {"num_hidden_layers": 2}
        ),
    ),
    Recipe(
        "hrm-text-split",
        hrm_text(
            H_cycles=3, L_cycles=2, num_hidden_layers=1, prefix_lm=False, mlp_bias=True, attention_bias=True
        ),
        original_names=False,
    ),
    Recipe(
        "hrm-text-mixed",
        hrm_text(H_cycles=1, L_cycles=1, num_hidden_layers=1, mlp_bias=True, attention_bias=True),
        prompt=9,
    ),
    Recipe(
        "qwen3.5",
        {
            "model_type": "qwen3_5",
            "text_config": qwen3_5_text(tie_word_embeddings=True),
            "vision_config": TINY_VISION,
            "tie_word_embeddings": True,
        },
        tokens=75,
        faults={
            "RoPE on half of a head": {
                "text_config": qwen3_5_text(
                    tie_word_embeddings=True, rope_parameters=PLAIN_ROPE | {"partial_rotary_factor": 0.5}
                )
            }
        },
    ),
    Recipe(
        "qwen3.5-text",
        qwen3_5_text(
            num_hidden_layers=3,
            layer_types=["linear_attention", "full_attention", "linear_attention"],
            linear_num_key_heads=1,
            linear_num_value_heads=1,
            linear_value_head_dim=136,
            linear_conv_kernel_dim=3,
        ),
    ),
]


def main() -> None:
    recipes = {recipe.name: recipe for recipe in RECIPES}
    for name in sys.argv[1:] or recipes:
        record(recipes[name])


if __name__ == "__main__":
    main()
