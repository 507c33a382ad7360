"""Writes a Llama or Qwen2 checkpoint as the f16 GGUF that the peer's quantizer starts from."""

import json
from pathlib import Path

import gguf
import numpy as np


def read_bf16(path: Path) -> dict[str, np.ndarray]:
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(bytes(data[8:start]))
    header.pop("__metadata__", None)
    if others := {record["dtype"] for record in header.values()} - {"BF16"}:
        raise ValueError(f"{path} has {sorted(others)} tensors; only BF16 is read")
    return {
        name: data[start:][slice(*record["data_offsets"])].view("<u2").reshape(record["shape"])
        for name, record in header.items()
    }


def interleave_halves(matrix: np.ndarray, heads: int) -> np.ndarray:
    """GGUF's Llama turns neighbouring rows of a head, where transformers turns its halves."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def add_tokenizer(out: gguf.GGUFWriter, source: Path) -> None:
    if not (source / "tokenizer.json").exists():
        out.add_tokenizer_model("no_vocab")
        return
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    added = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if t in added else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(out, quiet=True)


def write_gguf(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    family, layers = config["model_type"], config["num_hidden_layers"]
    draft = target.with_suffix(".draft")
    out = gguf.GGUFWriter(draft, family)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(layers)
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_vocab_size(config["vocab_size"])
    out.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    add_tokenizer(out, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers)
    turned = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, bits in read_bf16(source / "model.safetensors").items():
        values = (bits.astype(np.uint32) << 16).view(np.float32)
        if family == "llama" and (heads := turned.get(name.split(".")[-2])):
            values = interleave_halves(values, heads)
        stored = values.astype(np.float16) if values.ndim == 2 else values
        out.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    draft.rename(target)
