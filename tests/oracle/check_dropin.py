"""Calls each function of ternary_kernel.so through ctypes, and compares it with NumPy in float64."""

import argparse
import ctypes
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

TOLERANCE = 1e-5  # absolute up to a magnitude of 1, relative above
SIZES = (1, 5, 16, 63, 64, 70, 129, 1536, 8960)
BYTE_OFFSETS = (0, 1, 4)

Results = Iterator[tuple[np.ndarray, np.ndarray]]  # the library's, and NumPy's


class Caller:
    """Makes arrays that start `offset` bytes past a 64-byte boundary, and passes them to the library."""

    def __init__(self, path: Path, offset: int) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        self.offset = offset
        self.random = np.random.default_rng(offset)

    def place(self, values: np.ndarray, dtype: str = "f4") -> np.ndarray:
        memory = np.zeros(values.size * np.dtype(dtype).itemsize + 64, np.uint8)
        start = (self.offset - memory.ctypes.data) % 64
        placed = np.ndarray(values.shape, dtype, memory, start)
        placed[...] = values
        return placed

    def normal(self, *shape: int, spread: float = 1) -> np.ndarray:
        return self.place(self.random.normal(0, spread, shape))

    def plane(self, bits: np.ndarray) -> np.ndarray:
        padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64)))
        return self.place(np.packbits(padded, axis=1, bitorder="little").view("<u8"), "u8")

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = None
        function(*(a.ctypes if isinstance(a, np.ndarray) else a for a in arguments))


def check_matvec(c: Caller, name: str, size: int) -> Results:
    for rows in (1, 7, 301):
        trits = c.random.integers(-1, 2, (rows, size))
        scales, x, y = c.normal(rows, spread=size**-0.5), c.normal(size), c.normal(rows)
        c.call(name, c.plane(trits > 0), c.plane(trits < 0), scales, x, y, rows, size)
        yield y, scales * (trits @ x.astype(float))


def check_rmsnorm(c: Caller, name: str, size: int) -> Results:
    for spread in (1e-3, 1, 1e3):
        x, weight, y = c.normal(size, spread=spread), c.normal(size), c.normal(size)
        c.call(name, x, weight, y, size, ctypes.c_float(1e-6))
        yield y, x / np.sqrt(np.mean(x.astype(float) ** 2) + 1e-6) * weight


def check_silu(c: Caller, name: str, size: int) -> Results:
    for spread in (1, 100):
        x = c.normal(size, spread=spread)
        expected = x / (1 + np.exp(-x.astype(float)))
        c.call(name, x, size)
        yield x, expected


def check_multiply(c: Caller, name: str, size: int) -> Results:
    a, b = c.normal(size), c.normal(size)
    for out in (c.normal(size), a, b):
        expected = a.astype(float) * b
        c.call(name, a, b, out, size)
        yield out, expected


def check_softmax(c: Caller, name: str, size: int) -> Results:
    masked, long_tail = c.normal(size), c.normal(17 * size, spread=0.1)
    masked[1::2] = -np.inf
    long_tail[0] = 17
    for x in (c.normal(size, spread=3), c.normal(size, spread=1e30), masked, long_tail):
        powers = np.exp(x.astype(float) - x.max())
        c.call(name, x, x.size)
        yield x, powers / powers.sum()


def rotated(heads: np.ndarray, position: int, theta: float) -> np.ndarray:
    first, second = np.split(heads.astype(float), 2, axis=1)
    pairs = first.shape[1]
    turned = (first + 1j * second) * np.exp(1j * position * theta ** (-np.arange(pairs) / pairs))
    return np.hstack([turned.real, turned.imag])


def check_rope(c: Caller, name: str, size: int) -> Results:
    head_dim = size + size % 2
    for position, theta in ((0, 1e4), (1, 1e4), (4095, 1e4), (131071, 1e6)):
        q, k = c.normal(6, head_dim), c.normal(2, head_dim)
        expected = rotated(np.vstack([q, k]), position, theta)
        c.call(name, q, k, len(q), len(k), head_dim, position, ctypes.c_float(theta))
        yield np.vstack([q, k]), expected


CHECKS = {
    "ternary_matvec_avx512": check_matvec,
    "rmsnorm_avx512": check_rmsnorm,
    "silu_avx512": check_silu,
    "elemwise_mul_avx512": check_multiply,
    "softmax": check_softmax,
    "apply_rope": check_rope,
}


def errors_of(path: Path, name: str, offset: int) -> list[float]:
    caller = Caller(path, offset)
    return [
        np.max(np.abs(actual - expected) / np.maximum(1, np.abs(expected)))
        for size in SIZES
        for actual, expected in CHECKS[name](caller, name, size)
    ]


def check_function(path: Path, name: str) -> bool:
    with ThreadPoolExecutor(len(BYTE_OFFSETS)) as threads:
        errors = np.array(list(threads.map(lambda offset: errors_of(path, name, offset), BYTE_OFFSETS)))
    return report(errors.max() <= TOLERANCE, f"{name}: {errors.size} cases, largest error {errors.max():.1e}")


def check_linkage(path: Path) -> bool:
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", path], text=True).split()
    headers = subprocess.check_output(["objdump", "-p", path], text=True).splitlines()
    needed = [line.split()[1] for line in headers if "NEEDED" in line]
    passed = set(symbols) == set(CHECKS) and all(n.startswith(("libc.", "libm.", "ld-")) for n in needed)
    return report(passed, f"exports {', '.join(symbols)}; needs {', '.join(needed)}")


def report(passed: bool, text: str) -> bool:
    print("ok    " if passed else "FAILED", text)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    path = parser.parse_args().library
    outcomes = [check_linkage(path), *(check_function(path, name) for name in CHECKS)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
