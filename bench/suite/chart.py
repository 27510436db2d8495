"""Each workload's speed-up over its fastest peer, as one SVG image."""

from dataclasses import dataclass
from html import escape
from math import ceil, floor, log2

from suite.drawing import LogAxis, speed_up_bar
from suite.record import MedianRange, Record

# The image brings its own ground, so it can be read whichever scheme a viewer takes it to be in.
STYLE = "@media (prefers-color-scheme: dark) { svg { color: #e6edf3 } #ground { fill: #0d1117 } }"
TITLE = "topos's speed-up over the fastest peer"
NOTE = "Bars are medians, and lines run from the lowest round to the highest. Below 1, topos loses."
MARGIN, ROW, BARS = 16, 20, 400
# A generous width for a letter of the font, and for a speed-up's text.
LETTER, FIGURE = 7.2, 56


@dataclass(frozen=True)
class Row:
    workload: str
    peer: str
    ratio: MedianRange


def rows_of(record: Record) -> dict[str, list[Row]]:
    """By a heading that names the device. Workloads that have no peer are left out."""
    groups: dict[str, list[Row]] = {}
    for device, run in record.items():
        heading = f"{device}: {run.setup.get('hardware', '')}"
        if device == "cpu" and "threads" in run.setup:
            heading += f", threads: {run.setup['threads']}"
        for name, workload in run.workloads.items():
            for library, peer in workload.peers()[:1]:
                row = Row(name, library, peer.time_over(workload.ours))
                groups.setdefault(heading, []).append(row)
    return groups


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    """XML cannot hold control characters."""
    words = "".join(letter if letter.isprintable() else "\ufffd" for letter in words)
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>\n'


def grid(axis: LogAxis, left: float, top: float, bottom: float) -> str:
    """A line at each power of two, labelled at both ends."""
    drawn = ""
    for octave in range(axis.lowest, axis.highest + 1):
        x = left + axis.position(2**octave)
        label = f"{2**octave}x" if octave >= 0 else f"1/{2**-octave}"
        opacity = 0.8 if octave == 0 else 0.2
        drawn += f'<path stroke="currentColor" opacity="{opacity}" d="M{x:.1f} {top}V{bottom}"/>\n'
        for y in (top - 5, bottom + 14):
            drawn += text(x, y, label, 'text-anchor="middle" font-size="11"')
    return drawn


def chart(groups: dict[str, list[Row]]) -> str:
    """There must be a row."""
    rows = [row for group in groups.values() for row in group]
    axis = LogAxis(
        min(-1, floor(log2(min(row.ratio.least for row in rows)))),
        max(1, ceil(log2(max(row.ratio.most for row in rows)))),
        BARS,
    )
    left = 2 * MARGIN + LETTER * max(len(row.workload) for row in rows)
    figures = left + BARS + MARGIN + FIGURE
    width = ceil(figures + 2 * MARGIN + LETTER * max(len(row.peer) for row in rows))

    y = MARGIN + 14
    body = text(MARGIN, y, TITLE, 'font-size="16" font-weight="bold"')
    y += ROW
    body += text(MARGIN, y, NOTE, 'font-size="12"')
    for heading, group in groups.items():
        y += 3 * ROW // 2
        body += text(MARGIN, y, heading, 'font-weight="bold"')
        y += 3 * ROW // 2 - 4
        body += grid(axis, left, y, y + ROW * len(group))
        for row in group:
            bar = speed_up_bar(axis, row.ratio)
            body += text(MARGIN, y + 14, row.workload)
            body += f'<g transform="translate({left:.1f} {y + 3})">{bar}</g>\n'
            body += text(figures, y + 14, f"{row.ratio.median:.2f}x", 'text-anchor="end"')
            body += text(figures + MARGIN, y + 14, row.peer)
            y += ROW
        y += 14
    height = y + MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" color="#1f2328" '
        'font-family="system-ui, sans-serif" font-size="13">\n'
        f"<title>{TITLE}</title>\n<style>{STYLE}</style>\n"
        '<rect id="ground" fill="#ffffff" width="100%" height="100%" rx="6"/>\n'
        f'<g fill="currentColor">\n{body}</g>\n</svg>\n'
    )
