"""Records testdata/settings.json: transformers' last logits for the tiny models under other configs."""

import json
import shutil
import tempfile
from pathlib import Path

import transformers
from safetensors.torch import load_file
from tiny_models import MODELS, Settings, load, logits_of

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "factor": 8.0}
SHORT = [1 + i / 4 for i in range(8)]
LONGROPE = {"rope_type": "longrope", "short_factor": SHORT, "original_max_position_embeddings": 128}
GPT2_ALIASES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GPT2_ALIASES |= {"max_position_embeddings": 96}

ROPES: list[Settings] = [
    YARN | {"attn_factor": 0.878},
    YARN | {"beta_fast": 0, "beta_slow": None, "extrapolation_factor": 1, "finetuned": True},
    YARN | {"truncate": None},
    YARN | {"factor": None},
    LLAMA3 | {"low_freq_factor": 4.0, "high_freq_factor": 1.0},
    LLAMA3 | {"low_freq_factor": 1.0, "high_freq_factor": 1.0},
    {"rope_type": "dynamic", "factor": 4.0},
    {"rope_type": "default", "factor": 4.0, "mrope_section": [4, 2, 2]},
    LONGROPE | {"long_factor": SHORT},
    LONGROPE | {"long_factor": [9.0] * 8, "factor": 16.0},
    {"rope_type": "proportional", "factor": 2.0},
    {"rope_type": "proportional", "partial_rotary_factor": 0.3},
]

# A model, the keys that are set, and those that are removed.
CASES: list[tuple[str, Settings, list[str]]] = [
    *(("llama-linear", {"rope_parameters": {"rope_theta": 500.0} | rope}, []) for rope in ROPES),
    ("gpt2", GPT2_ALIASES, ["n_embd", "n_layer", "n_head", "n_positions"]),
    ("gpt2", {"num_attention_heads": 2}, []),
    ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}, []),
    ("qwen2", {"attention_bias": False, "sliding_window": 4}, []),
]


def record(name: str, changes: Settings, removed: list[str]) -> Settings:
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(shutil.copytree(MODELS / name, Path(scratch) / name))
        config = json.loads((directory / "config.json").read_text()) | changes
        kept = {key: value for key, value in config.items() if key not in removed}
        (directory / "config.json").write_text(json.dumps(kept))
        logits = logits_of(load(directory), load_file(directory / "expected.safetensors")["ids"])[-1]
    rounded = [round(value, 6) for value in logits.tolist()]
    return {"model": name, "changes": changes, "removed": removed, "logits": rounded}


def main() -> None:
    transformers.logging.disable_progress_bar()
    lines = ",\n".join(json.dumps(record(*case)) for case in CASES)
    (MODELS.parent / "settings.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
