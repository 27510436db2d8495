"""What the Python peers share: reading an exported problem, checking an answer, and timing."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from agreement import TOLERANCE, largest_share
from numpy.typing import NDArray
from safetensors.numpy import load_file

Floats = NDArray[np.float32]

# Rounding can decide which element wins a max pool, and so where a whole term of a gradient goes.
GRADIENT_TOLERANCE = 1e-2
# Some libraries tune, capture or allocate in their first few calls.
WARM_UP_RUNS = 3


@dataclass(frozen=True)
class Csr:
    offsets: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: Floats
    shape: tuple[int, int]


@dataclass(frozen=True)
class Problem:
    family: str
    # The workload's arguments and constants, by the names that bench/common gives them.
    arrays: dict[str, NDArray[Any]]
    threads: int
    device: str
    models: Path | None

    def matrices(self) -> list[Csr]:
        """A sparse network's layers, each of which multiplies a column for each record."""
        matrices = []
        width = self.arrays["x"].shape[1]
        for layer in range(int(self.arrays["layers"])):
            offsets, columns, values = (
                self.arrays[f"{part}.{layer}"] for part in ("offsets", "columns", "values")
            )
            height = len(offsets) - 1
            matrices.append(Csr(offsets, columns, values, (height, width)))
            width = height
        return matrices

    def parameters(self) -> list[Floats]:
        """Weights, scale and shift for each of two stages; then weights and bias."""
        count = sum(name.startswith("parameter.") for name in self.arrays)
        return [self.arrays[f"parameter.{index}"] for index in range(count)]


@dataclass(frozen=True)
class Solver:
    # Returns when the work has finished. Only this is timed.
    run: Callable[[], Any]
    # Brings a run's result to the host, in the layout of topos's answer.
    answer: Callable[[Any], Floats] = np.asarray
    tolerance: float = TOLERANCE


# The ways in which a library can solve a family of problems. The fastest counts.
Formulations = Callable[[Problem], Iterator[Solver]]


def end_to_end(arrays: Iterable[Any]) -> Floats:
    return np.concatenate([np.asarray(array).ravel() for array in arrays])


def require_agreement(found: Floats, expected: Floats, tolerance: float) -> None:
    if found.shape != expected.shape:
        sys.exit(f"the peer's answer has the shape {found.shape}, but topos's has {expected.shape}")
    share = largest_share(found, expected, tolerance)
    if share > tolerance:
        sys.exit(f"the peer's answer differs by {share:.1e} of its scale, more than {tolerance}")


def mean_seconds(run: Callable[[], Any], least_seconds: float) -> float:
    """Taken as Google Benchmark takes it."""
    for _ in range(WARM_UP_RUNS):
        run()
    runs = 0
    start = time.perf_counter()
    while runs == 0 or time.perf_counter() - start < least_seconds:
        run()
        runs += 1
    return (time.perf_counter() - start) / runs


def serve(version: str, families: Mapping[str, Formulations]) -> None:
    """The whole of a peer's script. It prints the time of one run in a JSON object."""
    parser = argparse.ArgumentParser()
    parser.add_argument("file", type=Path, help="written by a benchmark program's --export")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--models", type=Path, help="written by scripts/fetch_models.py")
    parser.add_argument("--seconds", type=float, default=0.5, help="time for at least this long")
    options = parser.parse_args()
    family = options.file.stem
    if family not in families:
        parser.error(f"expected a problem of {', '.join(families)}, found '{family}'")

    arrays = load_file(options.file)
    expected = arrays.pop("answer")
    problem = Problem(family, arrays, options.threads, options.device, options.models)
    times = []
    for solver in families[family](problem):
        require_agreement(solver.answer(solver.run()), expected, solver.tolerance)
        times.append(mean_seconds(solver.run, options.seconds))
    print(json.dumps({"seconds": min(times), "version": version}))
