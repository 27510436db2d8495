#!/usr/bin/env python3
"""Runs the StableHLO that `topos plan` writes with XLA, and compares it with `topos run`.

With no MODEL, it checks the training step and the scan of the example `export_programs`. The inputs
of NAME.topos or NAME.onnx are those in NAME.safetensors if that exists, and else are random.
Exits with 1 unless every result agrees. Needs `pip install -r bench/peers/requirements.txt`.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import numpy as np
from agreement import TOLERANCE, largest_share
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

Arrays = dict[str, NDArray[Any]]

# What `topos::compare` allows a dtype of 16 bits.
HALF_TOLERANCE = 2e-2
FUSED = ("convolution", "reduce_window", "batch_norm_inference", "batch_norm_training")
CONTROL = ("while", "case")
KINDS = {"f": "float", "i": "int", "u": "uint"}


def output_of(*command: str | Path) -> str:
    """Ends the script, with the command's own message, if that fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return done.stdout


def dtype_named(name: str) -> np.dtype[Any]:
    if name in ("bool", "bf16"):
        return np.dtype(jax.numpy.bfloat16 if name == "bf16" else bool)
    return np.dtype(KINDS[name[0]] + name[1:])


def random_inputs(ports: list[dict[str, Any]]) -> Arrays:
    """Floating values are normal, and the others 0 or 1."""
    random = np.random.default_rng(0)
    return {
        port["name"]: np.asarray(
            random.normal(size=port["shape"])
            if "f" in port["dtype"]
            else random.integers(2, size=port["shape"]),
            dtype_named(port["dtype"]),
        )
        for port in ports
    }


def run_with_xla(text: str, arguments: list[NDArray[Any]]) -> list[NDArray[Any]]:
    device = jax.devices()[0]
    executable = device.client.compile_and_load(text, [device])
    results = executable.execute([jax.device_put(argument, device) for argument in arguments])
    return [np.asarray(result) for result in results]


def tolerance_of(result: NDArray[Any]) -> float:
    return HALF_TOLERANCE if result.itemsize == 2 else TOLERANCE


def error_of(found: NDArray[Any], expected: NDArray[Any]) -> float:
    if found.dtype != expected.dtype:
        return np.inf
    return largest_share(found, expected, tolerance_of(expected))


def agrees(topos: Path, model: Path, scratch: Path) -> bool:
    inputs_file = model.with_suffix(".safetensors")
    ports = json.loads(output_of(topos, "plan", model, "--json"))["inputs"]
    if not inputs_file.exists():
        inputs_file = scratch / "inputs.safetensors"
        save_file(random_inputs(ports), inputs_file)
    inputs = load_file(inputs_file)
    flags = [f"--input={port['name']}={inputs_file}" for port in ports]

    text = output_of(topos, "plan", model, "--format", "stablehlo", *flags)
    results_file = scratch / "results.safetensors"
    report = json.loads(output_of(topos, "run", model, "--json", "--output", results_file, *flags))
    saved = load_file(results_file)
    expected = [saved[port["name"]] for port in report["outputs"]]
    found = run_with_xla(text, [inputs[port["name"]] for port in ports])

    errors = [error_of(*pair) for pair in zip(found, expected, strict=True)]
    ok = all(error <= tolerance_of(result) for error, result in zip(errors, expected, strict=True))
    counts = Counter(re.findall(r'"stablehlo\.(\w+)"', text))
    notable = ", ".join(f"{counts[name]} {name}" for name in FUSED + CONTROL if counts[name])
    verdict = "ok" if ok else "DIFFERS"
    print(f"{model.name}: {verdict}, error {max(errors, default=0):.1e}; {notable}", flush=True)
    return ok


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", metavar="MODEL", nargs="*", type=Path)
    parser.add_argument("--bin", type=Path, default=Path("build/release/bin"), help="has `topos`")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        models = arguments.models
        if not models:
            output_of(arguments.bin / "export_programs", scratch)
            models = sorted(scratch.glob("*.topos"))
        verdicts = [agrees(arguments.bin / "topos", model, scratch) for model in models]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
