"""What a run of the suite measured, and its JSON file."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from statistics import median
from typing import Any, Self

VERSION = 1
# The contenders that are topos itself, under `exact` and `fast` numerics.
EXACT = "topos"
FAST = "topos_fast"


class Unit(StrEnum):
    EDGES = "edges"
    FLOPS = "flops"
    BYTES = "bytes"
    RECORDS = "records"


@dataclass(frozen=True)
class MedianRange:
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: list[float]) -> Self:
        return cls(median(values), min(values), max(values))


@dataclass
class Contender:
    # Of the workload's work, what this contender did not skip.
    executed: float
    # One timing a round.
    seconds: list[float]

    def time_over(self, other: Self) -> MedianRange:
        """Timings of one round were taken together, so their ratio varies less than either."""
        return MedianRange.of([a / b for a, b in zip(self.seconds, other.seconds, strict=True)])


@dataclass
class Workload:
    unit: Unit
    # What one run does, whoever runs it.
    work: float
    contenders: dict[str, Contender]
    # The name of the same workload at a tenth of the size.
    tenth: str | None = None

    @property
    def ours(self) -> Contender:
        return self.contenders[EXACT]

    def peers(self) -> list[tuple[str, Contender]]:
        """By name, the fastest first."""
        others = [item for item in self.contenders.items() if item[0] not in (EXACT, FAST)]
        return sorted(others, key=lambda item: median(item[1].seconds))


@dataclass
class DeviceRun:
    # The hardware, the threads, the date and each library's version.
    setup: dict[str, str]
    # The most of a unit that the device was seen to do in a second.
    ceilings: dict[Unit, float]
    workloads: dict[str, Workload]
    # For each network, its counters.
    memory: dict[str, dict[str, float]]

    def share_of_ceiling(self, workload: Workload) -> tuple[Unit, float] | None:
        """An executed edge is a multiply-add, which is two floating-point operations."""
        unit, work = workload.unit, workload.ours.executed
        if unit is Unit.EDGES:
            unit, work = Unit.FLOPS, 2 * work
        if unit not in self.ceilings:
            return None
        return unit, work / median(workload.ours.seconds) / self.ceilings[unit]


# By device.
Record = dict[str, DeviceRun]


class UnreadableRecord(Exception):
    pass


def to_json(record: Record) -> str:
    return json.dumps({"version": VERSION, "devices": record}, default=asdict, indent=1) + "\n"


def contender_of(plain: dict[str, Any]) -> Contender:
    contender = Contender(float(plain["executed"]), [float(each) for each in plain["seconds"]])
    if not min(contender.seconds) > 0:
        raise ValueError("a timing is not positive")
    return contender


def workload_of(plain: dict[str, Any]) -> Workload:
    contenders = {name: contender_of(each) for name, each in plain["contenders"].items()}
    if EXACT not in contenders:
        raise KeyError(EXACT)
    if len({len(contender.seconds) for contender in contenders.values()}) > 1:
        raise ValueError("a workload's contenders have different numbers of rounds")
    return Workload(Unit(plain["unit"]), float(plain["work"]), contenders, plain["tenth"])


def load(path: Path) -> Record:
    try:
        plain = json.loads(path.read_bytes())
        if plain["version"] != VERSION:
            raise ValueError(f"its version is {plain['version']}, not {VERSION}")
        return {
            device: DeviceRun(
                dict(run["setup"]),
                {Unit(unit): float(rate) for unit, rate in run["ceilings"].items()},
                {name: workload_of(each) for name, each in run["workloads"].items()},
                dict(run["memory"]),
            )
            for device, run in plain["devices"].items()
        }
    except OSError as error:
        raise UnreadableRecord(f"{path}: {error.strerror}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UnreadableRecord(f"{path} is no record of this suite: {cause}") from error
