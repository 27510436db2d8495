"""Runs the benchmark program of one device, and the Python peers, in alternating rounds."""

import importlib.util
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from suite.record import EXACT, Contender, DeviceRun, Unit, Workload

PEERS_FOLDER = Path(__file__).resolve().parents[1] / "peers"
# Those that have a benchmark program, which the emulators and the reference do not.
DEVICE_KINDS = ("cpu", "cuda", "hip")
# The fields of `topos devices --ceilings`.
CEILINGS = {Unit.FLOPS: "f32_operations_per_second", Unit.BYTES: "bytes_per_second"}


@dataclass(frozen=True)
class PythonPeer:
    """The script `peers/run_NAME.py`."""

    name: str
    module: str
    families: tuple[str, ...]
    runs_on_gpus: bool = False


CLASSIFIERS = ("resnet18", "resnet50")
FUNCTIONS = ("batch_norm_pool", "training_step", "tiny_call")
EAGER = ("eager_add", "eager_scale", "eager_sum", "eager_matmul", "eager_softmax")
LORENZ = ("lorenz", "lorenz_gradient", "lorenz_first", "lorenz_gradient_first")
PYTHON_PEERS = (
    PythonPeer("scipy", "scipy", ("sparse_network",)),
    PythonPeer("numpy", "numpy", ("matmul",)),
    PythonPeer("onnxruntime", "onnxruntime", (*CLASSIFIERS, "minilm")),
    PythonPeer("xla", "jax", (*FUNCTIONS, *LORENZ)),
    PythonPeer(
        "pytorch",
        "torch",
        ("sparse_network", "sparse_layer", *FUNCTIONS, *EAGER, *CLASSIFIERS),
        True,
    ),
    PythonPeer("torch_compile", "torch", ("batch_norm_pool",), True),
)


@dataclass(frozen=True)
class Rules:
    programs: Path
    models: Path | None
    workloads: re.Pattern[str]
    without: list[str]
    rounds: int
    seconds: float
    smoke: bool


def output_of(*command: str | Path) -> str:
    """Messages are shown only on failure, since every round would repeat them."""
    run = subprocess.run(command, check=False, capture_output=True, text=True)
    if run.returncode != 0:
        sys.exit(f"{run.stdout}{run.stderr}{' '.join(map(str, command))}: status {run.returncode}")
    return run.stdout


def devices_listed(programs: Path, *options: str) -> list[dict[str, Any]]:
    return list(json.loads(output_of(programs / "topos", "devices", "--json", *options))["devices"])


def devices_present(programs: Path) -> list[str]:
    names = [device["device"] for device in devices_listed(programs) if device["present"]]
    return [name for name in names if name.partition(":")[0] in DEVICE_KINDS]


def unit_of(result: dict[str, Any]) -> Unit:
    return next(unit for unit in Unit if unit in result)


class Contest:
    def __init__(self, rules: Rules, device: str, scratch: Path) -> None:
        self.rules = rules
        self.scratch = scratch
        self.device = device
        self.kind = device.partition(":")[0]
        self.context: dict[str, Any] = {}
        self.record = DeviceRun({}, {}, {}, {})
        # What the programs and the Python peers both take.
        self.common = [f"--device={device}"]
        if rules.models:
            self.common.append(f"--models={rules.models}")

    def program(self, *arguments: str) -> str:
        name = "topos_bench" if self.kind == "cpu" else f"topos_bench_{self.kind}"
        smoke = ["--smoke"] if self.rules.smoke else []
        return output_of(self.rules.programs / name, *self.common, *smoke, "--fast", *arguments)

    def results(self, prefix: str, *arguments: str) -> list[dict[str, Any]]:
        report = json.loads(
            self.program(
                f"--benchmark_filter=^{prefix}/",
                f"--benchmark_min_time={self.rules.seconds}",
                "--benchmark_format=json",
                *arguments,
            )
        )
        self.context |= report["context"]
        return list(report["benchmarks"])

    def python_peers(self) -> list[PythonPeer]:
        peers = []
        for peer in PYTHON_PEERS:
            if peer.name in self.rules.without or (self.kind != "cpu" and not peer.runs_on_gpus):
                continue
            needed = sorted({"numpy", "safetensors", peer.module})
            if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
                print(f"skipped: {peer.name}, for want of {', '.join(missing)}", file=sys.stderr)
            else:
                peers.append(peer)
        return peers

    def seconds_of(self, peer: PythonPeer, file: Path) -> float:
        output = output_of(
            sys.executable,
            PEERS_FOLDER / f"run_{peer.name}.py",
            file,
            f"--threads={self.context['threads']}",
            f"--seconds={self.rules.seconds}",
            *self.common,
        )
        result = json.loads(output.splitlines()[-1])
        self.context[f"version_of_{peer.name}"] = result["version"]
        return float(result["seconds"])

    def time_once(self, name: str, python_peers: list[PythonPeer]) -> None:
        folder = self.scratch / name
        export = [f"--export={self.scratch}"] if python_peers and not folder.exists() else []
        for result in self.results(name, *export):
            seconds, unit = result["real_time"] / 1000, unit_of(result)
            tenth = self.context.get(f"tenth_of_{name}")
            workload = self.record.workloads.setdefault(
                name, Workload(unit, result[unit] * seconds, {}, tenth)
            )
            contender = result["name"].removeprefix(f"{name}/").partition("/")[0]
            executed = result.get("executed_edges", result[unit]) * seconds
            workload.contenders.setdefault(contender, Contender(executed, []))
            workload.contenders[contender].seconds.append(seconds)
        for file in folder.glob("*.safetensors"):
            for peer in python_peers:
                if file.stem in peer.families:
                    workload.contenders.setdefault(peer.name, Contender(workload.work, []))
                    workload.contenders[peer.name].seconds.append(self.seconds_of(peer, file))

    def raise_ceilings(self) -> None:
        """Other work on the machine only ever lowers a rate, so the best round counts."""
        (listed,) = devices_listed(self.rules.programs, f"--device={self.device}", "--ceilings")
        ceilings = self.record.ceilings
        for unit, field in CEILINGS.items():
            ceilings[unit] = max(listed["ceilings"][field], ceilings.get(unit, 0))

    def measure_memory(self) -> None:
        for result in self.results("memory"):
            counters = {name: value for name, value in result.items() if name.endswith("_bytes")}
            self.record.memory[result["name"].split("/")[1]] = counters

    def run(self) -> DeviceRun:
        listed = self.program("--benchmark_list_tests")
        names = re.findall(f"(?m)^(.*)/{EXACT}/", listed)
        names = [name for name in names if self.rules.workloads.search(name)]
        python_peers = self.python_peers()
        for number in range(self.rules.rounds):
            print(f"round {number + 1} of {self.rules.rounds}", file=sys.stderr)
            if names:
                self.raise_ceilings()
            for name in names:
                self.time_once(name, python_peers)
        if self.rules.workloads.search("memory"):
            self.measure_memory()
        self.record.setup = {
            key.removeprefix("version_of_"): value
            for key, value in self.context.items()
            if key in ("date", "hardware", "software", "threads") or key.startswith("version_of_")
        }
        return self.record
