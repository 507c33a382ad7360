"""Checks qquant eval's figures on the exact path against PyTorch, on the same decoded weights.

Run it with `make check-eval`. Exits with 1 if any check fails.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from check_real import DOWNLOAD_SCRIPT, EXACT_PATH, RealModel, report, require
from converted import Converted
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers.pytorch_utils import Conv1D

# The last has every transform and addend.
CALIBRATED = ("--calibration-tokens=512", "--outliers=0.01", "--residual-rank=2", "--head=table4:32:byte")
CONVERSIONS = (("int4",), ("int8",), ("int4-2of4", *CALIBRATED))
WINDOW, WINDOW_COUNT = 512, 4
SCORED = slice(WINDOW // 2, WINDOW - 1)
TOLERANCE = 0.01

Figures = dict[str, float | list[float]]


def with_weights(reference: Any, directory: Path) -> Any:
    """A copy of the reference in which every parameter is the converted one."""
    model, stored = copy.deepcopy(reference), Converted(directory)
    for name, parameter in model.named_parameters():
        short_name = name.removeprefix(f"{model.base_model_prefix}.")
        weight = torch.from_numpy(stored[name if name in stored.records else short_name])
        is_transposed = isinstance(model.get_submodule(name.rpartition(".")[0]), Conv1D) and weight.dim() == 2
        parameter.copy_(weight.T if is_transposed else weight)
    return model


def trace(model: Any, ids: Tensor, forced: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The scored logits, and the residual stream before the first layer and after each.

    With `forced`, another model's stream, each layer and the head take their input from that.
    """
    layers = next(m for m in model.base_model.children() if isinstance(m, torch.nn.ModuleList))
    stream: list[Tensor] = []

    def note(hidden: Tensor) -> Tensor:
        stream.append(hidden)
        return hidden if forced is None else forced[len(stream) - 1]

    hooks = [layers[0].register_forward_pre_hook(lambda _, inputs: (note(inputs[0]), *inputs[1:]))]
    hooks += [layer.register_forward_hook(lambda _, __, output: note(output)) for layer in layers]
    logits = model(ids[None], use_cache=False).logits[0, SCORED]
    for hook in hooks:
        hook.remove()
    return logits, torch.stack(stream)


def divergence(reference_logits: Tensor, logits: Tensor) -> Tensor:
    p, q = reference_logits.double().log_softmax(-1), logits.double().log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1)


def squares(stream: Tensor) -> Tensor:
    """[scored positions, layers]"""
    return stream[:, 0, SCORED].square().sum(-1).double().T


def measure_window(model: Any, ids: Tensor, wanted: Tensor, wanted_stream: Tensor) -> dict[str, Tensor]:
    """Each value has a row for each scored position."""
    logits, stream = trace(model, ids)
    head_logits, own_stream = trace(model, ids, wanted_stream)
    targets = ids[1:][SCORED]
    return {
        "kl": divergence(wanted, logits),
        "head_kl": divergence(wanted, head_logits),
        "same_top": (wanted.argmax(-1) == logits.argmax(-1)).double(),
        "loss": cross_entropy(logits, targets, reduction="none"),
        "reference_loss": cross_entropy(wanted, targets, reduction="none"),
        "error": squares(stream - wanted_stream),
        "stream": squares(wanted_stream),
        "own_error": squares((own_stream - wanted_stream)[1:]),
        "added": squares(wanted_stream.diff(dim=0)),
    }


def summarize(windows: list[dict[str, Tensor]]) -> Figures:
    rows = {key: torch.cat([window[key] for window in windows]) for key in windows[0]}
    mean, kl = {key: values.mean(0) for key, values in rows.items()}, rows["kl"]
    accumulated = (mean["error"] / mean["stream"]).sqrt()
    figures = {
        "kl_mean": mean["kl"],
        "kl_standard_error": kl.std() / len(kl) ** 0.5,
        "kl_median": kl.quantile(0.5),
        "kl_p99": kl.quantile(0.99),
        "kl_max": kl.max(),
        "top1_agreement": mean["same_top"],
        "perplexity": mean["loss"].exp(),
        "reference_perplexity": mean["reference_loss"].exp(),
        "head_kl": mean["head_kl"],
        "embedding_error": accumulated[0],
        "accumulated_error": accumulated[1:],
        "own_error": (mean["own_error"] / mean["added"]).sqrt(),
    }
    return {key: value.tolist() for key, value in figures.items()}


def compare(result: dict[str, Any], key: str, expected: float | list[float]) -> str:
    """Of a list with a figure for each layer, the worst is shown."""
    if isinstance(expected, list):
        pairs = list(zip((layer[key] for layer in result["layers"]), expected, strict=True))
    else:
        pairs = [(result[key], expected)]
    ours, theirs = max(pairs, key=lambda pair: abs(pair[0] / pair[1] - 1))
    change = ours / theirs - 1
    return require(abs(change) <= TOLERANCE, f"{ours:.6g} for {theirs:.6g}, {change:+.4%}")


def check_model(real: RealModel) -> Iterator[str]:
    text, directories = real.given_text(), [real.convert(*options) for options in CONVERSIONS]
    options = ("--text", text, "--context", WINDOW, "--windows", WINDOW_COUNT, "--by-layer", "--json")
    printed = real.run("qquant", "eval", *directories, "--reference", real.directory, *options, *EXACT_PATH)
    windows = torch.tensor(real.reference_ids(text)).unfold(0, WINDOW, WINDOW)[:WINDOW_COUNT]
    if bos := real.tokenizer.encode("").ids:
        windows[:, 0] = bos[0]
    wanted = [trace(real.reference, ids) for ids in windows]
    for directory, result in zip(directories, json.loads(printed.stdout), strict=True):
        model = with_weights(real.reference, directory)
        figures = summarize([measure_window(model, ids, *w) for ids, w in zip(windows, wanted, strict=True)])
        for key, expected in figures.items():
            yield report(f"{directory.name} {key}", partial(compare, result, key, expected))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a directory, or ORG/NAME to download")
    parser.add_argument("--bin", type=Path, required=True, help="the directory of qquant")
    parser.add_argument("--downloads", type=Path, required=True, help="where a model is kept, as NAME")
    parser.add_argument("--text", type=Path, required=True, help="English text of 2,048 tokens or more")
    arguments = parser.parse_args()
    directory = Path(arguments.model)
    if not directory.is_dir():
        command = [DOWNLOAD_SCRIPT, arguments.downloads, arguments.model]
        directory = Path(subprocess.check_output(command, text=True).rstrip("\n"))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        totals = Counter(check_model(RealModel(directory, arguments.bin, Path(scratch), arguments.text)))
    print(f"{totals['passed']} passed, {totals['failed']} failed")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
