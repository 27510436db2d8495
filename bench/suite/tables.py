"""The tables of a report, whether it is printed as Markdown or drawn as a page."""

from dataclasses import dataclass
from statistics import median

from suite.record import FAST, DeviceRun, MedianRange, Unit

# For each unit of work, how many make one of its printed rate.
RATES = {
    Unit.EDGES: (1e9, "G edges/s"),
    Unit.FLOPS: (1e9, "GFLOP/s"),
    Unit.BYTES: (1e9, "GB/s"),
    Unit.RECORDS: (1, "records/s"),
}
LIMITS = {Unit.FLOPS: "arithmetic", Unit.BYTES: "bandwidth"}


@dataclass(frozen=True)
class SpeedUp:
    """A peer's time over topos's, so that a loss is below 1."""

    ratio: MedianRange

    def __str__(self) -> str:
        return ratio_text(self.ratio)


@dataclass(frozen=True)
class Share:
    fraction: float

    def __str__(self) -> str:
        return f"{self.fraction:.0%}"


Cell = str | SpeedUp | Share


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    heading: list[str]
    rows: list[list[Cell]]


def ratio_text(ratio: MedianRange) -> str:
    return f"{ratio.median:.2f}x ({ratio.least:.2f} to {ratio.most:.2f})"


def rate_text(unit: Unit, rate: float) -> str:
    scale, name = RATES[unit]
    return f"{rate / scale:,.1f} {name}"


def milliseconds(seconds: list[float]) -> str:
    return f"{float(f'{median(seconds) * 1e3:.3g}'):,g}"


def against_peers(run: DeviceRun) -> Table:
    rows: list[list[Cell]] = []
    for name, workload in run.workloads.items():
        ours = workload.ours
        own: list[Cell] = [
            name,
            milliseconds(ours.seconds),
            rate_text(workload.unit, workload.work / median(ours.seconds)),
        ]
        peers = workload.peers()
        if not peers and workload.tenth is None:
            rows.append([*own, "none", "", ""])
        for library, peer in peers:
            rows.append([*own, library, milliseconds(peer.seconds), SpeedUp(peer.time_over(ours))])
            own = ["", "", ""]
    return Table(
        "Against the peers",
        "The fastest peer comes first. A speed-up is the median of the rounds' ratios, with the "
        "lowest and the highest. Below 1, topos loses.",
        ["Workload", "topos, ms", "Rate", "Peer", "Peer, ms", "topos's speed-up"],
        rows,
    )


def against_ceilings(run: DeviceRun) -> Table:
    rows: list[list[Cell]] = []
    for name, workload in run.workloads.items():
        if share := run.share_of_ceiling(workload):
            unit, fraction = share
            rate = rate_text(unit, fraction * run.ceilings[unit])
            rows.append([name, rate, LIMITS[unit], Share(fraction)])
    measured = [f"{LIMITS[unit]} {rate_text(unit, rate)}" for unit, rate in run.ceilings.items()]
    return Table(
        "Against the machine",
        f"The measured ceilings: {', '.join(measured)}. Skipped work does not count, and data "
        "that fit a cache can pass the bandwidth of memory.",
        ["Workload", "Executed", "Ceiling", "Share"],
        rows,
    )


def cost_of_exact(run: DeviceRun) -> Table:
    return Table(
        "The cost of exact numerics",
        "The time under exact over that under fast, which may sum in any order.",
        ["Workload", "exact, ms", "fast, ms", "Cost"],
        [
            [
                name,
                milliseconds(workload.ours.seconds),
                milliseconds(fast.seconds),
                ratio_text(workload.ours.time_over(fast)),
            ]
            for name, workload in run.workloads.items()
            if (fast := workload.contenders.get(FAST))
        ],
    )


def growth(run: DeviceRun) -> Table:
    return Table(
        "At ten times the size",
        "Linear growth is 10x.",
        ["Workload", "ms", "Ten times as large", "ms", "Growth"],
        [
            [
                large.tenth,
                milliseconds(small.ours.seconds),
                name,
                milliseconds(large.ours.seconds),
                ratio_text(large.ours.time_over(small.ours)),
            ]
            for name, large in run.workloads.items()
            if large.tenth and (small := run.workloads.get(large.tenth))
        ],
    )


def memory(run: DeviceRun) -> Table:
    counters = list(next(iter(run.memory.values()), {}))
    return Table(
        "Memory",
        "Of one sparse network at growing depths, in bytes.",
        ["Network", *counters],
        [[name, *(f"{row[each]:,.0f}" for each in counters)] for name, row in run.memory.items()],
    )


def tables_of(run: DeviceRun) -> list[Table]:
    makers = (against_peers, against_ceilings, cost_of_exact, growth, memory)
    return [table for make in makers if (table := make(run)).rows]


def markdown(table: Table) -> str:
    rows = [table.heading, ["---"] * len(table.heading)]
    rows += [[str(cell).replace("|", r"\|") for cell in row] for row in table.rows]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"### {table.title}", "", table.note, "", *lines, ""])
