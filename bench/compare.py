"""Times topos and its peers in alternating rounds, and prints the median ratios as Markdown.

Exit status: 0 done, 1 a benchmark failed or a peer's answer differed, 2 bad usage, 3 a file could
not be written, 4 a regression.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from suite.contest import PYTHON_PEERS, Contest, Rules, devices_present
from suite.options import expression, output_file, save, saved_record
from suite.page import page
from suite.record import Record, to_json
from suite.regressions import compare
from suite.tables import markdown, tables_of

REGRESSED = 4


def device_name(text: str) -> str:
    if not re.fullmatch(r"(cpu|cuda|hip)(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected cpu, cuda:N or hip:N, found '{text}'")
    return f"{text}:0" if text in ("cuda", "hip") else text


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    built = Path(__file__).resolve().parents[1] / "build/release/bin"
    add("--programs", type=Path, default=built, help="where topos and topos_bench lie")
    add("--device", type=device_name, action="append", help="repeatable (default: all present)")
    add("--filter", type=expression, default="", help="a regular expression for workloads")
    add("--models", type=Path, help="written by scripts/fetch_models.py")
    peers = [peer.name for peer in PYTHON_PEERS]
    add("--without", action="append", default=[], choices=peers, help="leave out a Python peer")
    add("--rounds", type=int, default=7)
    add("--seconds", type=float, default=0.5, help="for each timing, at least")
    add("--smoke", action="store_true", help="tiny workloads")
    add("--json", type=output_file, help="write every timing to this file")
    add("--html", type=output_file, help="write the report as a page")
    add("--compare", type=saved_record, metavar="OLD.json", help="flag what has become slower")
    add("--threshold", type=float, default=10, metavar="PERCENT", help="by this much (default: 10)")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if not (options.programs / "topos").exists():
        parser.error(f"--programs: expected a folder with topos, found '{options.programs}'")
    if options.rounds < 1:
        parser.error(f"--rounds: expected at least 1, found {options.rounds}")
    if not options.threshold >= 0:
        parser.error(f"--threshold: expected at least 0, found {options.threshold}")
    rules = Rules(
        options.programs,
        options.models,
        options.filter,
        options.without,
        options.rounds,
        options.seconds,
        options.smoke,
    )

    record: Record = {}
    for device in options.device or devices_present(options.programs):
        with tempfile.TemporaryDirectory() as scratch:
            record[device] = Contest(rules, device, Path(scratch)).run()
    if not any(run.workloads or run.memory for run in record.values()):
        parser.error(f"--filter: no workload matches '{options.filter.pattern}'")

    tables = {device: tables_of(run) for device, run in record.items()}
    compared = regressions = 0
    for device in record.keys() & (options.compare or {}).keys():
        comparison = compare(options.compare[device], record[device], options.threshold / 100)
        tables[device].insert(0, comparison.table)
        compared += comparison.compared
        regressions += comparison.regressions

    for device, run in record.items():
        setup = "".join(f"- {key}: {value}\n" for key, value in run.setup.items())
        print(f"## {device}\n", setup, *map(markdown, tables[device]), sep="\n")
    if options.json:
        save(options.json, to_json(record))
    if options.html:
        save(options.html, page(record, tables))
    if options.compare is not None and compared == 0:
        parser.error("--compare: the earlier run has none of these workloads on these devices")
    return REGRESSED if regressions else 0


if __name__ == "__main__":
    sys.exit(main())
