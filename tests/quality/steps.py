"""Prints what each step and option of calibration buys, on one model. Run it with `make quality-steps`.

The head stays in float, so the figures are the body's alone.
"""

import argparse
import json
from pathlib import Path

from sides import Qquant, Setup, run

TOKENS, WINDOWS = 8192, 10
TEXT = "--calibrate={text}"
ROWS = [
    "-t int4",
    f"-t int4 {TEXT} --steps search",
    f"-t int4 {TEXT} --steps search,feedback",
    f"-t int4 {TEXT} --steps search,feedback,correction",
    f"-t int4 {TEXT} --steps search,feedback,correction,scaling",
    f"-t int4 {TEXT} --steps search,feedback,correction,rotation",
    f"-t int4 {TEXT}",
    f"-t int4:32:byte {TEXT}",
    f"-t int4:64:byte:offsets {TEXT}",
    f"-t table4:32:byte {TEXT}",
    f"-t table4:32:byte {TEXT} --outliers 0.01",
    f"-t table4:32:byte {TEXT} --residual-rank 4",
    "-t table4:32:byte --calibrate=self",
    f"-t int3:32:byte {TEXT}",
    f"-t int4-2of4:32:byte {TEXT}",
    f"-t int4-2of4:32:byte {TEXT} --outliers 0.01",
    f"-t ternary {TEXT} --steps search,feedback",
    f"-t ternary {TEXT}",
]


def convert(side: Qquant, row: str, output: Path) -> float:
    """Returns the body's bits per weight."""
    if not output.exists():
        options = [word.format(text=side.setup.calibration) for word in row.split()]
        if "--calibrate" in row:
            options.append(f"--calibration-tokens={TOKENS}")
        run(side.program, "convert", side.setup.source, "-o", output, "--head", "bf16", *options)
    tensors = json.loads(run(side.program, "report", output, "--json").stdout)["tensors"]
    body = [tensor for tensor in tensors if tensor["layer"] is not None and len(tensor["shape"]) == 2]
    return 8 * sum(tensor["bytes"] for tensor in body) / sum(tensor["weights"] for tensor in body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--calibration", type=Path, required=True)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="conversions found here are not made again")
    arguments = parser.parse_args()
    setup = Setup(arguments.model, arguments.work, arguments.calibration, {"text": arguments.text}, WINDOWS)
    side = Qquant(setup, arguments.bin / "qquant")
    names = [row.replace(f" {TEXT}", "") if TEXT in row else f"{row} (no text)" for row in ROWS]
    outputs = [setup.work / "_".join(name.split()[1:]) for name in names]
    bits = [convert(side, row, output) for row, output in zip(ROWS, outputs, strict=True)]
    print("| Options | Bits per weight | Mean KL | Perplexity |\n|---|---|---|---|")
    results = side.evaluate(outputs, "text")
    for name, size, result in zip(names, bits, results, strict=True):
        print(f"| `{name}` | {size:.2f} | {result['kl_mean']:.4g} | {result['perplexity']:.4g} |")
    print(f"\nThe source's perplexity is {results[0]['reference_perplexity']:.4g}.")


if __name__ == "__main__":
    main()
