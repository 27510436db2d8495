"""Times topos and its peers in alternating rounds, and prints the median ratios as Markdown.

Single timings on a shared machine vary twofold. A ratio of two timings taken one after the other
varies far less, so each round gives one ratio for each peer, and the table gives their median.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
# For each unit of work that the programs count, how many make one of its printed rate.
RATES = {
    "edges": (1e9, "G edges/s"),
    "flops": (1e9, "GFLOP/s"),
    "bytes": (1e9, "GB/s"),
    "records": (1, "records/s"),
}


@dataclass(frozen=True)
class PythonPeer:
    """The script `peers/run_NAME.py`."""

    name: str
    module: str
    families: tuple[str, ...]
    runs_on_gpus: bool = False


CLASSIFIERS = ("resnet18", "resnet50")
FUNCTIONS = ("batch_norm_pool", "training_step", "tiny_call")
PYTHON_PEERS = (
    PythonPeer("scipy", "scipy", ("sparse_network",)),
    PythonPeer("numpy", "numpy", ("matmul",)),
    PythonPeer("onnxruntime", "onnxruntime", (*CLASSIFIERS, "minilm")),
    PythonPeer("xla", "jax", FUNCTIONS),
    PythonPeer(
        "pytorch", "torch", ("sparse_network", "sparse_layer", *FUNCTIONS, *CLASSIFIERS), True
    ),
    PythonPeer("torch_compile", "torch", ("batch_norm_pool",), True),
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    unit: str
    # What one run does, whoever runs it; and, of edges, how many this contender did not skip.
    work: float
    executed: float


def timing_of(result: dict[str, Any]) -> Timing:
    seconds = result["real_time"] / 1000
    unit = next(unit for unit in RATES if unit in result)
    executed = result.get("executed_edges", result[unit])
    return Timing(seconds, unit, result[unit] * seconds, executed * seconds)


# For each workload and contender, one timing a round.
Timings = dict[str, dict[str, list[Timing]]]


def output_of(*command: str | Path) -> str:
    """Messages are shown only on failure, since every round would repeat them."""
    run = subprocess.run(command, check=False, capture_output=True, text=True)
    if run.returncode != 0:
        sys.exit(f"{run.stdout}{run.stderr}{' '.join(map(str, command))}: status {run.returncode}")
    return run.stdout


class Contest:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.kind = options.device.partition(":")[0]
        self.context: dict[str, Any] = {}
        # What the programs and the Python peers both take.
        self.common = [f"--device={options.device}"]
        if options.models:
            self.common.append(f"--models={options.models}")

    def program(self, *arguments: str) -> str:
        name = "topos_bench" if self.kind == "cpu" else f"topos_bench_{self.kind}"
        smoke = ["--smoke"] if self.options.smoke else []
        return output_of(self.options.programs / name, *self.common, *smoke, *arguments)

    def workloads(self) -> list[str]:
        names = self.program("--benchmark_list_tests").splitlines()
        found = [name.partition("/topos/")[0] for name in names if "/topos/" in name]
        return [name for name in found if re.search(self.options.filter, name)]

    def results(self, prefix: str, *arguments: str) -> list[dict[str, Any]]:
        report = json.loads(
            self.program(
                f"--benchmark_filter=^{prefix}/",
                f"--benchmark_min_time={self.options.seconds}",
                "--benchmark_format=json",
                *arguments,
            )
        )
        self.context |= report["context"]
        return list(report["benchmarks"])

    def python_peers(self) -> list[PythonPeer]:
        peers = []
        for peer in PYTHON_PEERS:
            if peer.name in self.options.without or (self.kind != "cpu" and not peer.runs_on_gpus):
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
            HERE / "peers" / f"run_{peer.name}.py",
            file,
            f"--threads={self.context['threads']}",
            f"--seconds={self.options.seconds}",
            *self.common,
        )
        result = json.loads(output.splitlines()[-1])
        self.context[f"version_of_{peer.name}"] = result["version"]
        return float(result["seconds"])

    def one_round(self, workload: str, python_peers: list[PythonPeer]) -> dict[str, Timing]:
        folder = self.scratch / workload
        export = [f"--export={self.scratch}"] if python_peers and not folder.exists() else []
        timings = {
            result["name"].removeprefix(f"{workload}/").partition("/")[0]: timing_of(result)
            for result in self.results(workload, *export)
        }
        ours = timings["topos"]
        for file in folder.glob("*.safetensors"):
            for peer in python_peers:
                if file.stem in peer.families:
                    seconds = self.seconds_of(peer, file)
                    timings[peer.name] = replace(ours, seconds=seconds, executed=ours.work)
        return timings

    def wants_memory(self) -> bool:
        return re.search(self.options.filter, "memory") is not None

    def run(self) -> Timings:
        workloads = self.workloads()
        if not workloads and not self.wants_memory():
            sys.exit(f"no workload matches '{self.options.filter}'")
        python_peers = self.python_peers()
        timings: Timings = {workload: defaultdict(list) for workload in workloads}
        for number in range(self.options.rounds):
            print(f"round {number + 1} of {self.options.rounds}", file=sys.stderr)
            for workload in workloads:
                for contender, timing in self.one_round(workload, python_peers).items():
                    timings[workload][contender].append(timing)
        return timings


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    print()
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |")


def timing_row(rounds: list[Timing], ours: list[Timing]) -> list[str]:
    seconds = median(timing.seconds for timing in rounds)
    ratios = [peer.seconds / own.seconds for peer, own in zip(rounds, ours, strict=True)]
    first = rounds[0]
    scale, rate = RATES[first.unit]
    return [
        f"{seconds * 1e3:.4g}",
        f"{first.work / seconds / scale:,.1f} {rate}",
        f"{first.executed / seconds / scale:,.1f} {rate}" if first.unit == "edges" else "",
        "" if rounds is ours else f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
    ]


def print_report(context: dict[str, Any], timings: Timings, memory: list[dict[str, Any]]) -> None:
    for key, value in context.items():
        if key in ("date", "device", "hardware", "software", "threads") or "version_of" in key:
            print(f"- {key.removeprefix('version_of_')}: {value}")
    print_table(
        ["Workload", "Library", "ms", "Rate", "Executed", "topos's speed-up"],
        [
            [workload, contender, *timing_row(rounds, contenders["topos"])]
            for workload, contenders in timings.items()
            for contender, rounds in contenders.items()
        ],
    )
    if not memory:
        return
    counters = [name for name in memory[0] if name.endswith("_bytes")]
    print_table(
        ["Memory", *counters],
        [
            [row["name"].split("/")[1], *(f"{row[name]:,.0f}" for name in counters)]
            for row in memory
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="where topos_bench lies")
    parser.add_argument("--device", default="cpu", help="cpu, cuda:N or hip:N")
    parser.add_argument("--filter", default="", help="a regular expression for workloads")
    parser.add_argument("--models", type=Path, help="written by scripts/fetch_models.py")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=[peer.name for peer in PYTHON_PEERS],
        help="leave out a Python peer",
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing, at least")
    parser.add_argument("--smoke", action="store_true", help="tiny workloads")
    parser.add_argument("--json", type=Path, help="also write every timing to this file")
    options = parser.parse_args()
    if not re.fullmatch(r"(cpu|cuda|hip)(:\d+)?", options.device):
        parser.error(f"--device: expected cpu, cuda:N or hip:N, found '{options.device}'")
    if options.rounds < 1:
        parser.error(f"--rounds: expected at least 1, found {options.rounds}")

    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(options, Path(scratch))
        timings = contest.run()
        memory = contest.results("memory") if contest.wants_memory() else []
    print_report(contest.context, timings, memory)
    if options.json:
        record = {"context": contest.context, "timings": timings, "memory": memory}
        options.json.write_text(json.dumps(record, default=asdict, indent=1) + "\n")


if __name__ == "__main__":
    main()
