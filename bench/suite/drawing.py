"""The bars that the page and the chart both draw, as SVG elements 14 units high."""

from dataclasses import dataclass
from math import log2

from suite.record import MedianRange

# Both show on light and dark grounds, and to readers who confuse red with green.
WIN, LOSS = "#2b7bba", "#e06c00"


@dataclass(frozen=True)
class LogAxis:
    """From 2 ** lowest to 2 ** highest. A ratio beyond those is drawn at the end."""

    lowest: int
    highest: int
    width: float

    def position(self, ratio: float) -> float:
        share = (log2(ratio) - self.lowest) / (self.highest - self.lowest)
        return self.width * max(0, min(1, share))


def bar(start: float, end: float, colour: str) -> str:
    left, width = min(start, end), abs(end - start)
    return f'<rect fill="{colour}" x="{left:.1f}" y="2" width="{width:.1f}" height="10"/>'


def speed_up_bar(axis: LogAxis, ratio: MedianRange) -> str:
    """A bar from 1 to the median, and a line from the lowest round to the highest."""
    level = axis.position(1)
    return (
        bar(level, axis.position(ratio.median), WIN if ratio.median >= 1 else LOSS)
        + f'<path stroke="currentColor" d="M{level:.1f} 0v14 '
        + f'M{axis.position(ratio.least):.1f} 7H{axis.position(ratio.most):.1f}"/>'
    )
