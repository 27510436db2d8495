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
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
# A peer's name, and the module that it needs.
PYTHON_PEERS = {"scipy": "scipy", "pytorch": "torch"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    nominal_edges: float
    executed_edges: float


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

    def program(self, *arguments: str) -> str:
        name = "topos_bench" if self.kind == "cpu" else f"topos_bench_{self.kind}"
        common = [f"--device={self.options.device}"] + (["--smoke"] if self.options.smoke else [])
        return output_of(self.options.programs / name, *common, *arguments)

    def workloads(self) -> list[str]:
        names = self.program("--benchmark_list_tests").splitlines()
        found = [name.partition("/topos/")[0] for name in names if "/topos/" in name]
        return [name for name in found if re.search(self.options.filter, name)]

    def results(self, prefix: str) -> list[dict[str, Any]]:
        report = json.loads(
            self.program(
                f"--benchmark_filter=^{prefix}/",
                f"--benchmark_min_time={self.options.seconds}",
                "--benchmark_format=json",
            )
        )
        self.context |= report["context"]
        return list(report["benchmarks"])

    def python_peers(self) -> list[str]:
        peers = []
        for peer in PYTHON_PEERS if self.kind == "cpu" else ["pytorch"]:
            needed = ("numpy", "safetensors", PYTHON_PEERS[peer])
            if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
                print(f"skipped: {peer}, for want of {', '.join(missing)}", file=sys.stderr)
            else:
                peers.append(peer)
        return peers

    def one_round(self, workload: str, python_peers: list[str]) -> dict[str, Timing]:
        timings = {}
        for result in self.results(workload):
            contender = result["name"].removeprefix(f"{workload}/").partition("/")[0]
            seconds = result["real_time"] / 1000
            timings[contender] = Timing(
                seconds, result["nominal_edges"] * seconds, result["executed_edges"] * seconds
            )
        file = self.scratch / f"{workload}.safetensors"
        for peer in python_peers if file.exists() else []:
            result = json.loads(
                output_of(
                    sys.executable,
                    HERE / "peers" / f"run_{peer}.py",
                    file,
                    f"--threads={self.context['threads']}",
                    f"--device={self.options.device}",
                    f"--seconds={self.options.seconds}",
                )
            )
            self.context[f"version_of_{peer}"] = result["version"]
            edges = timings["topos"].nominal_edges
            timings[peer] = Timing(result["seconds"], edges, edges)
        return timings

    def run(self) -> Timings:
        workloads = self.workloads()
        if not workloads:
            sys.exit(f"no workload matches '{self.options.filter}'")
        if python_peers := self.python_peers():
            self.program(f"--export={self.scratch}")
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
    return [
        f"{seconds * 1e3:.4g}",
        f"{rounds[0].nominal_edges / seconds / 1e9:.1f}",
        f"{rounds[0].executed_edges / seconds / 1e9:.1f}",
        "" if rounds is ours else f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
    ]


def print_report(context: dict[str, Any], timings: Timings, memory: list[dict[str, Any]]) -> None:
    for key, value in context.items():
        if key in ("date", "device", "hardware", "software", "threads") or "version_of" in key:
            print(f"- {key.removeprefix('version_of_')}: {value}")
    print_table(
        [
            "Workload",
            "Library",
            "ms",
            "Nominal G edges/s",
            "Executed G edges/s",
            "topos's speed-up",
        ],
        [
            [workload, contender, *timing_row(rounds, contenders["topos"])]
            for workload, contenders in timings.items()
            for contender, rounds in contenders.items()
        ],
    )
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
        memory = contest.results("memory")
    print_report(contest.context, timings, memory)
    if options.json:
        record = {"context": contest.context, "timings": timings, "memory": memory}
        options.json.write_text(json.dumps(record, default=asdict, indent=1) + "\n")


if __name__ == "__main__":
    main()
