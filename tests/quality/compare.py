"""Compares qquant's KL with llama.cpp's at equal tensor bytes, prints a table and draws it.

Run it with `make quality`. Both sides calibrate on the same 32,768 tokens.
"""

import argparse
import math
import sysconfig
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sides import LlamaCpp, Point, Qquant, Setup

COMPARED = ("Q3_K_M", "IQ4_XS", "Q4_K_M", "Q5_K_M")
NEIGHBOURS = ("IQ3_M", "Q4_K_S")  # which may lie under the line between the others
CODE_MODULES = ("dataclasses", "difflib", "fractions", "heapq", "pathlib", "shlex", "statistics", "textwrap")

Results = dict[str, tuple[list[Point], list[Point]]]  # for each model, ours and theirs


def write_code_text(path: Path) -> Path:
    """The start of each of some modules of Python's library, past its opening prose."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = (
        file.read_text(encoding="utf-8") for name in CODE_MODULES for file in library.glob(f"{name}.py")
    )
    path.write_text("".join(source[source.index("def ") :][:12000] for source in sources), encoding="utf-8")
    return path


def frontier(points: list[Point], text: str) -> list[Point]:
    """Those that no smaller one beats."""
    best: list[Point] = []
    for point in sorted(points, key=lambda p: (p.size, p.kl[text])):
        if not best or point.kl[text] < best[-1].kl[text]:
            best.append(point)
    return best


def kl_at(points: list[Point], text: str, size: int) -> float:
    best = frontier(points, text)
    return math.exp(np.interp(size, [p.size for p in best], [math.log(p.kl[text]) for p in best]))


def print_table(results: Results, texts: list[str]) -> None:
    headings = "".join(f" {text}: ours | llama.cpp | ratio |" for text in texts)
    print(f"| Model | Size of | MB |{headings}\n|{'---|' * (3 + 3 * len(texts))}")
    for model, (ours, theirs) in results.items():
        for point in ours:
            size = next(p.size for p in theirs if p.name == point.name)
            pairs = [(point.kl[text], kl_at(theirs, text, size)) for text in texts]
            cells = "".join(f" {a:.4f} | {b:.4f} | {a / b:.3f} |" for a, b in pairs)
            print(f"| {model} | {point.name} | {size / 1e6:.1f} |{cells}")


def draw(results: Results, texts: list[str], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = plt.subplots(len(texts), len(results), squeeze=False, figsize=(9, 6), layout="constrained")
    for column, (model, (ours, theirs)) in enumerate(results.items()):
        for text, plot in zip(texts, axes[:, column], strict=True):
            for label, points, colour in (("qquant", ours, "C0"), ("llama.cpp", theirs, "C1")):
                best = frontier(points, text)
                plot.plot([p.size / 1e6 for p in best], [p.kl[text] for p in best], colour, label=label)
                plot.plot([p.size / 1e6 for p in points], [p.kl[text] for p in points], f"{colour}o")
            for p in theirs:
                plot.annotate(p.name, (p.size / 1e6, p.kl[text]), (4, 3), textcoords="offset points", size=7)
            plot.set(title=f"{model}, {text}", xlabel="Tensors, MB", ylabel="Mean KL", yscale="log")
            plot.margins(0.12)
            plot.grid(which="both", alpha=0.3)
    axes[0, 0].legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--llama", type=Path, required=True, help="llama.cpp's source, built in its build/")
    parser.add_argument("--calibration", type=Path, required=True)
    parser.add_argument("--text", type=Path, required=True, help="WikiText-2's wiki.test.raw")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--plot", type=Path, required=True)
    parser.add_argument("--windows", type=int, default=40)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    texts = {"WikiText-2": arguments.text, "Python": write_code_text(arguments.work / "code.txt")}
    results: Results = {}
    for source in arguments.models:
        setup = Setup(source, arguments.work / source.name, arguments.calibration, texts, arguments.windows)
        setup.work.mkdir(exist_ok=True)
        theirs = [LlamaCpp(setup, arguments.llama).measure(kind) for kind in COMPARED + NEIGHBOURS]
        sizes = {point.name: point.size for point in theirs if point.name in COMPARED}
        results[source.name] = Qquant(setup, arguments.bin / "qquant").measure(sizes), theirs
    print_table(results, list(texts))
    draw(results, list(texts), arguments.plot)


if __name__ == "__main__":
    main()
