"""Asks a loaded transformers model about its ternary layers, and breaks it as a wrong runner would."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tiny_models import Weights, load, logits_of
from transformers.activations import ACT2FN
from transformers.integrations.bitnet import ActQuant, AutoBitLinear, BitLinear

# In steps of an int8 activation. Summing in another order moves one by about 1e-4 of a step.
MIN_ROUNDING_MARGIN = 1e-3


def load_as_float(directory: Path) -> Any:
    """transformers leaves some ternary layers in the checkpoint's type, whatever type it is asked for."""
    return torch.nn.Module.float(load(directory))


def bit_layers(model: Any) -> dict[str, Any]:
    return {
        name: layer for name, layer in model.named_modules() if isinstance(layer, BitLinear | AutoBitLinear)
    }


@torch.no_grad()
def effective_weight(layer: Any) -> torch.Tensor:
    """The matrix that a layer multiplies by, found by running it on unit vectors, which round exactly."""
    bare = copy.deepcopy(layer)
    bare.bias = bare.rms_norm = None
    return bare(torch.eye(layer.in_features)).T.contiguous()


def effective_weights(model: Any) -> Weights:
    return {f"{name}.weight": effective_weight(layer) for name, layer in bit_layers(model).items()}


def rounding_margin(model: Any, ids: torch.Tensor) -> float:
    """How near any activation comes to being rounded the other way."""
    margins = [0.5]

    def measure(layer: Any, inputs: tuple[torch.Tensor]) -> None:
        x = layer.rms_norm(inputs[0]) if layer.rms_norm else inputs[0]
        steps = x.abs() * 127 / x.abs().amax(dim=-1, keepdim=True)
        margins.append(float((steps.frac() - 0.5).abs().min()))

    hooks = [layer.register_forward_pre_hook(measure) for layer in bit_layers(model).values()]
    logits_of(model, ids)
    for hook in hooks:
        hook.remove()
    return min(margins)


def steady_ids(model: Any, count: int, generator: torch.Generator) -> torch.Tensor:
    """Random tokens on which no rounding is a close call, so that any f32 runner rounds them all alike."""
    ids = torch.empty(0, dtype=torch.long)
    for _ in range(count):
        tokens = torch.randperm(model.config.vocab_size, generator=generator)
        candidates = (torch.cat([ids, token[None]]) for token in tokens)
        ids = next(longer for longer in candidates if rounding_margin(model, longer) >= MIN_ROUNDING_MARGIN)
    return ids


def with_other_activation(model: Any) -> Any:
    faulty = copy.deepcopy(model)
    for layer in faulty.model.layers:
        layer.mlp.act_fn = ACT2FN["silu" if model.config.hidden_act == "relu2" else "relu2"]
    return faulty


def with_inverted_scales(model: Any) -> Any:
    faulty = copy.deepcopy(model)
    for layer in bit_layers(faulty).values():
        layer.weight_scale = 1 / layer.weight_scale
    return faulty


def without_module(model: Any, name: str) -> Any:
    faulty = copy.deepcopy(model)
    faulty.set_submodule(name, torch.nn.Identity())
    return faulty


def gross_faults(model: Any) -> Iterator[tuple[str, Any]]:
    """Yields the model with each fault that even the fast path's tolerance must expose."""
    yield "the wrong activation", with_other_activation(model)
    if any(hasattr(layer, "weight_scale") for layer in bit_layers(model).values()):
        yield "the wrong scale rule", with_inverted_scales(model)
    for name, _ in model.named_modules():
        if name.endswith("sub_norm"):
            yield f"dropping {name}", without_module(model, name)


@torch.no_grad()
def without_rounding(model: Any) -> Any:
    faulty = copy.deepcopy(model)
    for name, layer in bit_layers(faulty).items():
        plain = torch.nn.Linear(layer.in_features, layer.out_features, bias=layer.bias is not None)
        plain.weight.copy_(effective_weight(layer))
        if layer.bias is not None:
            plain.bias.copy_(layer(torch.zeros(1, layer.in_features))[0])
        faulty.set_submodule(name, torch.nn.Sequential(layer.rms_norm or torch.nn.Identity(), plain))
    return faulty


def with_rounding(model: Any) -> Any:
    faulty = copy.deepcopy(model)
    for layer in faulty.model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(lambda _, inputs: ActQuant.apply(inputs[0]))
    return faulty


def fine_faults(model: Any) -> Iterator[tuple[str, Any]]:
    """Yields the model with each fault that the exact path's tolerance must expose."""
    if bit_layers(model):
        yield "not rounding activations", without_rounding(model)
    else:
        yield "rounding activations", with_rounding(model)
    for name, _ in model.named_modules():
        if name.endswith(".rms_norm"):
            yield f"dropping {name}", without_module(model, name)
