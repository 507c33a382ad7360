"""Records testdata/gguf, with llama.cpp's converter, the gguf package and SentencePiece.

Usage: PYTHONPATH=LLAMA:LLAMA/gguf-py record_gguf.py, where LLAMA is llama.cpp's source.
"""

import json
import re
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import sentencepiece
import torch
from conversion import get_model_class
from record_models import decoder
from record_tokenizers import CORPUS
from tiny_models import MODELS, build, logits_of, randomize, save_expected

OUTPUT = MODELS.parent / "gguf"
TOKENIZERS = MODELS.parent / "tokenizers"
CONVERTED = ("llama-bias", "llama-linear", "llama-llama3", "llama-yarn", "qwen2", "qwen3", "smollm3", "gpt2")
WORD_RULES = {"gpt2": "gpt-2", "smollm2": "smollm", "llama3": "llama-bpe", "qwen2": "qwen2"}
CHAT_TEMPLATE = "{% for message in messages %}<{{ message.role }}>\n{{ message.content }}{% endfor %}"

# Where each type's block has an f16.
HALVES = {"Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0], "IQ4_NL": [0], "IQ4_XS": [0]}
HALVES |= {"Q2_K": [80, 82], "Q3_K": [108], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}
HALVES |= {"TQ1_0": [52], "TQ2_0": [64]}
MATRIX_TYPES = {
    "token_embd": "Q6_K",
    "output": "Q8_0",
    "blk.0.attn_q": "Q2_K",
    "blk.0.attn_k": "Q5_K",
    "blk.0.attn_v": "Q5_1",
    "blk.0.attn_output": "TQ1_0",
    "blk.0.ffn_gate": "Q5_0",
    "blk.0.ffn_up": "Q4_1",
    "blk.0.ffn_down": "IQ4_NL",
    "blk.1.attn_q": "Q3_K",
    "blk.1.attn_k": "Q4_K",
    "blk.1.attn_v": "IQ4_XS",
    "blk.1.attn_output": "TQ2_0",
    "blk.1.ffn_gate": "BF16",
    "blk.1.ffn_up": "F16",
    "blk.1.ffn_down": "Q4_0",
}


def convert(source: Path, target: Path, vocabulary: str = "none", **options: Any) -> None:
    """`vocabulary` is "none", "sentencepiece" or a rule's name: the converter can't guess a new one's."""
    config = json.loads((source / "config.json").read_text())
    stock = get_model_class(config["architectures"][0])
    kind = vocabulary if vocabulary in ("none", "sentencepiece") else "gpt2"
    changes = {
        "model_arch": stock.model_arch,
        "set_vocab": getattr(stock, f"_set_vocab_{kind}"),
        "get_vocab_base_pre": lambda *_: vocabulary,
    }
    file_type = (
        gguf.LlamaFileType.MOSTLY_F16 if config["dtype"] == "float16" else gguf.LlamaFileType.MOSTLY_BF16
    )
    converter = type("Converter", (stock,), changes)(
        source, file_type, target, model_name=target.stem, **options
    )
    if "n_positions" in config:
        converter.hparams["n_ctx"] = config["n_positions"]  # which transformers no longer writes
    converter.write()


def random_blocks(kind: str, shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    """Any bits at all, under scales that make weights of a usual size."""
    code = gguf.GGMLQuantizationType[kind]
    spread = shape[-1] ** -0.5
    if kind not in HALVES:
        return gguf.quantize(generator.normal(0, spread, shape).astype(np.float32), code)
    weights, size = gguf.GGML_QUANT_SIZES[code]
    blocks = generator.integers(0, 256, (shape[0] * shape[1] // weights, size), np.uint8)
    if kind == "TQ2_0":
        blocks &= ~(blocks >> 1 & 0x55)  # 3 is not a trit
    halves = generator.uniform(-1, 1, (len(blocks), len(HALVES[kind])))
    for _ in range(2):
        for column, at in enumerate(HALVES[kind]):
            blocks[:, at : at + 2] = halves[:, [column]].astype("<f2").view(np.uint8)
        halves *= spread / gguf.dequantize(blocks, code).std()
    return blocks.reshape(shape[0], -1)


def unpair(rows: np.ndarray, head_dim: int) -> np.ndarray:
    return rows.reshape(-1, head_dim // 2, 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def start_llama(path: Path, config: Any) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_custom_alignment(128)
    return writer


@torch.no_grad()
def record_every_type(directory: Path) -> None:
    """A Llama with a matrix of each type, the checksums of their weights, and its logits."""
    model = build(decoder("llama", hidden_size=256, intermediate_size=32, num_attention_heads=8))
    seeds, generator = torch.Generator().manual_seed(0), np.random.default_rng(0)
    randomize(model, seeds)
    directory.mkdir()
    writer = start_llama(directory / "model.gguf", model.config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    checksums = {}
    for name, weight in model.named_parameters():
        module = names.get_name(name.removesuffix(".weight"))
        if module not in MATRIX_TYPES:
            writer.add_tensor(f"{module}.weight", weight.numpy())
            continue
        code = gguf.GGMLQuantizationType[MATRIX_TYPES[module]]
        blocks = random_blocks(code.name, weight.shape, generator)
        writer.add_tensor(f"{module}.weight", blocks, raw_dtype=code)
        values = gguf.dequantize(blocks, code)
        values = unpair(values, model.config.head_dim) if module.endswith(("_q", "_k")) else values
        weight.copy_(torch.from_numpy(values))
        checksums[name] = {"type": code.name, "crc32": zlib.crc32(values.tobytes())}
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (directory / "weights.json").write_text(json.dumps(checksums, indent=1) + "\n")
    ids = torch.randint(model.config.vocab_size, (40,), generator=seeds)
    save_expected(directory, ids, logits_of(model, ids))


def narrow_llama(directory: Path) -> Path:
    """Only there to carry a tokenizer, with rows to spare."""
    torch.manual_seed(0)
    shape = {"vocab_size": 450, "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
    model = build(decoder("llama", **shape, tie_word_embeddings=True))
    model.to(torch.bfloat16).save_pretrained(directory)
    return directory


def record_byte_level(style: str, rule: str, scratch: Path) -> None:
    source = narrow_llama(scratch / style)
    file = shutil.copy(TOKENIZERS / f"{style}-style" / "tokenizer.json", source)
    specials = [token["content"] for token in json.loads(Path(file).read_text())["added_tokens"]]
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": CHAT_TEMPLATE}
    settings |= {"bos_token": specials[0], "eos_token": specials[min(1, len(specials) - 1)]}
    (source / "tokenizer_config.json").write_text(json.dumps(settings))
    convert(source, OUTPUT / f"{style}-style.gguf", rule)


def record_sentencepiece(scratch: Path) -> None:
    source = narrow_llama(scratch / "sentencepiece")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_prefix=source / "tokenizer",
        model_type="bpe",
        vocab_size=440,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    convert(source, OUTPUT / "sentencepiece.gguf", "sentencepiece")
    processor = sentencepiece.SentencePieceProcessor(str(source / "tokenizer.model"))
    records = json.loads((TOKENIZERS / "llama2-style" / "expected.json").read_text())["texts"]
    ordinary = (record["text"] for record in records if not re.search("<(unk|/?s)>", record["text"]))
    texts = [{"text": text, "ids": processor.encode(text, add_bos=True)} for text in ordinary]
    (OUTPUT / "sentencepiece.json").write_text(json.dumps({"texts": texts}, separators=(",", ":")) + "\n")


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    (OUTPUT / "split").mkdir(parents=True)
    for name in CONVERTED:
        convert(MODELS / name, OUTPUT / f"{name}.gguf")
    convert(MODELS / "llama-bias", OUTPUT / "split" / "model.gguf", split_max_tensors=12)
    record_every_type(OUTPUT / "every-type")
    with tempfile.TemporaryDirectory() as scratch:
        for style, rule in WORD_RULES.items():
            record_byte_level(style, rule, Path(scratch))
        record_sentencepiece(Path(scratch))


if __name__ == "__main__":
    main()
