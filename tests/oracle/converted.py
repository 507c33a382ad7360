"""Reads a converted directory with NumPy alone, as docs/format.md describes it."""

import json
import math
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

TILE_ROWS, STEP_COLUMNS, QUADS = 16, 32, 8
FLOAT_TYPES = {"f16": "<f2", "f32": "<f4", "f64": "<f8"}
ENCODINGS = (*FLOAT_TYPES, "bf16", "int8", "int6", "int5", "int4", "table4", "int4-2of4", "int3", "ternary")
TABLE4 = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
KNOWN_KEYS = {"name", "encoding", "shape", "group_size", "scale_type", "rotation", "outliers", "rank"}
KNOWN_PARTS = {"values", "codes", "pos", "neg", "scales", "offsets", "ranges", "column_scales"}
KNOWN_PARTS |= {"outlier_columns", "basis", "addends", "sketch_codes", "sketch_scales", "sketch_ranges"}


def as_floats(data: np.ndarray, kind: str) -> np.ndarray:
    if kind == "bf16":
        return (data.view("<u2").astype(np.uint32) << 16).view(np.float32)
    if kind == "byte":
        return data.view(np.int8).astype(np.float32) ** 3
    return data.view(FLOAT_TYPES[kind])


def plane_bits(data: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return np.unpackbits(data.reshape(rows, -1), axis=1, bitorder="little")[:, :columns].astype(np.int8)


def integer_codes(data: np.ndarray, bits: int, rows: int, columns: int) -> np.ndarray:
    tiles, steps = math.ceil(rows / TILE_ROWS), math.ceil(columns / STEP_COLUMNS)
    lines = data.reshape(tiles, steps, bits, TILE_ROWS, 4)
    quads = np.zeros((tiles, steps, QUADS, TILE_ROWS, 4), np.int16)
    done = 0  # of a code's bits, and of a step's lines
    for field in (width for width in (8, 4, 2, 1) if bits & width):
        for quad in range(QUADS):
            line = lines[:, :, done + quad % field].astype(np.int16)
            quads[:, :, quad] |= (line >> field * (quad // field) & (1 << field) - 1) << done
        done += field
    codes = quads.transpose(0, 3, 1, 2, 4).reshape(tiles * TILE_ROWS, steps * STEP_COLUMNS)
    return codes[:rows, :columns] - (1 << bits - 1)


def sparse_codes(data: np.ndarray, rows: int, columns: int) -> np.ndarray:
    tiles, steps = math.ceil(rows / TILE_ROWS), math.ceil(columns / STEP_COLUMNS)
    lines = data.reshape(tiles, steps, 3, TILE_ROWS, 4).astype(np.int16)
    quads = np.zeros((tiles, steps, QUADS, TILE_ROWS, 4), np.int16)
    for quad in range(QUADS):
        pair = lines[:, :, quad // 4, :, quad % 4, None]
        places = lines[:, :, 2, :, quad // 2, None] >> 4 * (quad % 2)
        for which in range(2):
            code = ((pair >> 4 * which & 15) ^ 8) - 8
            quads[:, :, quad] += code * (np.arange(4) == places >> 2 * which & 3)
    return quads.transpose(0, 3, 1, 2, 4).reshape(tiles * TILE_ROWS, steps * STEP_COLUMNS)[:rows, :columns]


def hadamard(size: int) -> np.ndarray:
    return np.kron([[1, 1], [1, -1]], hadamard(size // 2)) / math.sqrt(2) if size > 1 else np.ones((1, 1))


class Tensor:
    """One member of the manifest's "tensors"."""

    def __init__(self, directory: Path, record: dict[str, Any]) -> None:
        if unknown := (record.keys() - KNOWN_KEYS - {"parts"}) | (record["parts"].keys() - KNOWN_PARTS):
            raise ValueError(f"{record['name']}: cannot read {sorted(unknown)}")
        self.record, self.encoding, self.shape = record, record["encoding"], record["shape"]
        self.rows, self.columns = math.prod(self.shape[:-1]), math.prod(self.shape[-1:])
        self.parts = {
            name: np.fromfile(directory / place["file"], np.uint8, place["length"], offset=place["offset"])
            for name, place in record["parts"].items()
        }

    def codes(self) -> np.ndarray:
        if self.encoding == "ternary":
            pos, neg = (plane_bits(self.parts[name], self.rows, self.columns) for name in ("pos", "neg"))
            return pos - neg
        if self.encoding == "int4-2of4":
            return sparse_codes(self.parts["codes"], self.rows, self.columns)
        if self.encoding == "table4":
            return TABLE4[integer_codes(self.parts["codes"], 4, self.rows, self.columns) + 8]
        bits = int(self.encoding.removeprefix("int"))
        return integer_codes(self.parts["codes"], bits, self.rows, self.columns)

    def per_weight(self, stored: np.ndarray) -> np.ndarray:
        """Spreads values that are laid out as the scales are over [rows, columns]."""
        group = self.record["group_size"]
        if group == "tensor":
            return np.broadcast_to(stored[0], (self.rows, self.columns))
        width = self.columns if group == "row" else group
        groups = math.ceil(self.columns / width)
        if self.encoding != "ternary":
            stored = stored.reshape(-1, groups, TILE_ROWS).transpose(0, 2, 1)
        return stored.reshape(-1, groups)[: self.rows].repeat(width, axis=1)[:, : self.columns]

    def scales(self, part: str = "scales") -> np.ndarray:
        scales = self.per_weight(as_floats(self.parts[part], self.record["scale_type"]).astype(np.float32))
        if "ranges" in self.parts:
            scales = scales * as_floats(self.parts["ranges"], "f32").repeat(TILE_ROWS)[: self.rows, None]
        return scales

    def addends(self) -> np.ndarray:
        """What the outlier columns and the residual's factors add to the weights."""
        inputs = np.zeros((self.record.get("outliers", 0), self.columns), np.float32)
        if len(inputs):
            inputs[np.arange(len(inputs)), self.parts["outlier_columns"].view("<u4")] = 1
        if "basis" in self.parts:
            inputs = np.vstack([inputs, as_floats(self.parts["basis"], "f16").reshape(-1, self.columns)])
        return np.asarray(as_floats(self.parts["addends"], "f16").reshape(self.rows, -1) @ inputs)

    def decode(self) -> np.ndarray:
        if "values" in self.parts:
            return as_floats(self.parts["values"], self.encoding).astype(np.float32).reshape(self.shape)
        weights = self.codes() * self.scales()
        if "offsets" in self.parts:
            weights = weights + self.scales("offsets")
        if block := self.record.get("rotation"):
            weights = (weights.reshape(-1, block) @ hadamard(block)).reshape(weights.shape)
        if "column_scales" in self.parts:
            weights = weights * as_floats(self.parts["column_scales"], "bf16")
        if "addends" in self.parts:
            weights = weights + self.addends()
        return np.asarray(weights, np.float32).reshape(self.shape)


class Converted(Mapping[str, np.ndarray]):
    """A directory's weights by name, each decoded to float32 when it is asked for."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest = json.loads((directory / "manifest.json").read_text(encoding="utf-8-sig"))
        if (self.manifest["format"], self.manifest["format_version"]) != ("qquant", 1):
            raise ValueError(f"{directory} is not in version 1 of the format")
        for name, listed in self.manifest["files"].items():
            data = (directory / name).read_bytes()
            if (len(data), zlib.crc32(data)) != (listed["size"], listed["crc32"]):
                raise ValueError(f"{directory / name} differs from the manifest")
        self.records = {record["name"]: record for record in self.manifest["tensors"]}

    def __getitem__(self, name: str) -> np.ndarray:
        return Tensor(self.directory, self.records[name]).decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)
