"""What the Python peers share: reading an exported network, checking an answer, and timing."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Floats = NDArray[np.float32]

# The share of the largest magnitude that `topos::compare` allows under fast numerics.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Csr:
    offsets: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: Floats
    shape: tuple[int, int]


@dataclass(frozen=True)
class Problem:
    """`y = clamp(matrix @ y + bias, 0, cap)` for each matrix; `y` has a column for each record."""

    matrices: list[Csr]
    bias: float
    cap: float
    input: Floats
    answer: Floats


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("file", type=Path, help="written by a benchmark program's --export")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=0.5, help="time for at least this long")
    return parser.parse_args()


def load(path: Path) -> Problem:
    arrays = load_file(path)
    matrices = []
    width = len(arrays["input"])
    for layer in range(int(arrays["layers"])):
        offsets, columns, values = (
            arrays[f"{part}.{layer}"] for part in ("offsets", "columns", "values")
        )
        height = len(offsets) - 1
        matrices.append(Csr(offsets, columns, values, (height, width)))
        width = height
    bias, cap = float(arrays["bias"]), float(arrays["cap"])
    return Problem(matrices, bias, cap, arrays["input"], arrays["answer"])


def require_agreement(problem: Problem, found: Floats) -> None:
    error = np.abs(found - problem.answer).max()
    allowed = TOLERANCE * np.abs(problem.answer).max()
    if not error <= allowed:
        sys.exit(f"the peer's answer differs by {error}, where at most {allowed} is allowed")


def report(run: Callable[[], object], least_seconds: float, version: str) -> None:
    """Prints the mean time of a run, taken as Google Benchmark takes it, in one JSON object."""
    runs = 0
    start = time.perf_counter()
    while runs == 0 or time.perf_counter() - start < least_seconds:
        run()
        runs += 1
    print(json.dumps({"seconds": (time.perf_counter() - start) / runs, "version": version}))
