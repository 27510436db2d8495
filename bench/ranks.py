"""Times one single-threaded process and several such ranks in turn, and prints the median ratio."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from statistics import median

from suite.record import MedianRange
from suite.tables import ratio_text


def timed(command: list[str]) -> tuple[float, str]:
    """The median seconds of a warm call, and the digest of its results."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)}: ended with status {done.returncode}")
    report = json.loads(done.stdout)
    return report["median_seconds"], report["digest"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--topos", type=Path, default="build/release/bin/topos", help="the command")
    parser.add_argument("--model", default="random:1024x30", help="as for topos bench")
    parser.add_argument("--batch", type=int, default=2048, help="records, on all ranks together")
    parser.add_argument("--device", default="cpu", help="each rank's device")
    parser.add_argument("--ranks", type=int, default=2, help="how many to start")
    parser.add_argument("--rounds", type=int, default=7, help="each gives one ratio")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds: expected 1 or more, found {options.rounds}")

    alone = [str(options.topos), "bench", options.model, "--json"]
    alone += ["--batch", str(options.batch), "--device", options.device]
    split = ["mpirun", "-n", str(options.ranks), *alone]
    rounds = [(timed(alone), timed(split)) for _ in range(options.rounds)]
    if len({digest for pair in rounds for _, digest in pair}) != 1:
        raise SystemExit("the ranks' results differ from one process's")

    ratios = [one / many for (one, _), (many, _) in rounds]
    one_ms, many_ms = (1e3 * median(pair[side][0] for pair in rounds) for side in (0, 1))
    print(f"| Workload | One process, ms | {options.ranks} ranks, ms | Speed-up |")
    print("|---|---|---|---|")
    print(
        f"| `{options.model}`, batch {options.batch:,} | {one_ms:.3g} | {many_ms:.3g} "
        f"| {ratio_text(MedianRange.of(ratios))} |"
    )


if __name__ == "__main__":
    main()
