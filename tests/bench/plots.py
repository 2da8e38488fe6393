"""Draws the plots of docs/performance.md from the JSON of `railscope bench`.

NCCL_SOCKET_IFNAME=lo railscope bench --runs 9 --sizes 8,4K,16K,128K,512K,1M,8M --json \\
    --versus bare --versus build/tests/peers/libnccl-net-socket.so |
    python3 tests/bench/plots.py bandwidth >docs/bandwidth.svg
railscope bench failover --json | python3 tests/bench/plots.py failover >docs/failover.svg
"""

import json
import math
import sys
from html import escape
from pathlib import Path

LEFT, RIGHT, TOP, BOTTOM = 60, 560, 40, 290
COLOURS = ["#1f5fbf", "#777777", "#d9730d", "#1a8f5c", "#a63fb0"]
WINDOW = 0.1  # seconds over which a failover's rates are averaged


class Plot:
    """Ticks map a value to its label, and the outermost ones set each axis's range."""

    def __init__(self, title, x_ticks, y_ticks):
        self.parts = ['<rect width="740" height="330" fill="white"/>']
        self.x_range = min(x_ticks), max(x_ticks)
        self.top = max(y_ticks)
        self.series = 0
        self.text(LEFT, 20, title, 'font-weight="bold"')
        for value, label in y_ticks.items():
            self.line([(LEFT, self.y(value)), (RIGHT, self.y(value))], 'stroke="#dddddd"')
            self.text(LEFT - 8, self.y(value) + 4, label, 'text-anchor="end"')
        for value, label in x_ticks.items():
            self.text(self.x(value), BOTTOM + 20, label, 'text-anchor="middle"')

    def x(self, value):
        low, high = self.x_range
        return LEFT + (RIGHT - LEFT) * (value - low) / (high - low)

    def y(self, value):
        return BOTTOM - (BOTTOM - TOP) * value / self.top

    def text(self, x, y, text, style=""):
        self.parts.append(f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(str(text))}</text>')

    def line(self, points, style):
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.parts.append(f'<polyline points="{path}" fill="none" {style}/>')

    def add(self, name, points):
        colour = COLOURS[self.series % len(COLOURS)]
        style = f'stroke="{colour}" stroke-width="2"'
        self.line([(self.x(x), self.y(y)) for x, y in points], style)
        row = TOP + 10 + 20 * self.series
        self.line([(RIGHT + 15, row), (RIGHT + 35, row)], style)
        self.text(RIGHT + 41, row + 4, name)
        self.series += 1

    def mark(self, x, label):
        style = 'stroke="black" stroke-dasharray="4"'
        self.line([(self.x(x), TOP), (self.x(x), BOTTOM)], style)
        self.text(self.x(x) + 5, TOP + 12, label)

    def __str__(self):
        frame = 'viewBox="0 0 740 330" font-family="sans-serif" font-size="12"'
        body = "\n".join(self.parts)
        return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>\n{body}\n</svg>'


def ticks(top, step, unit=""):
    return {i * step: f"{i * step:g}{unit}" for i in range(math.ceil(top / step) + 1)}


def size_label(size):
    power = int(math.log2(size)) // 10
    return f"{size / 1024**power:g} {['B', 'KiB', 'MiB', 'GiB'][power]}"


def bandwidth(report):
    curves = {
        Path(subject["name"]).stem.removeprefix("libnccl-net-"): [
            (math.log2(row["bytes"]), row["bytes_per_second"]["median"] / 1e9)
            for row in subject["sizes"]
        ]
        for subject in report["subjects"]
    }
    sizes = {math.log2(r["bytes"]): size_label(r["bytes"]) for r in report["subjects"][0]["sizes"]}
    # The label of a size just below the next would run into that one's.
    sizes = {x: "" if x + 1 in sizes else label for x, label in sizes.items()}
    top = max(rate for curve in curves.values() for _, rate in curve)
    plot = Plot("GB/s by message size, on one loopback rail", sizes, ticks(top, 1))
    for name, curve in curves.items():
        plot.add(name, curve)
    return plot


def rates(timeline, rails):
    for index, end in enumerate(timeline):
        earlier = [at for at in timeline[:index] if end["seconds"] - at["seconds"] >= WINDOW]
        if earlier:
            start = earlier[-1]
            moved = sum(end["rail_bytes"][rail] - start["rail_bytes"][rail] for rail in rails)
            yield end["seconds"], moved * 8e-6 / (end["seconds"] - start["seconds"])


def failover(report):
    timeline = report["timeline"]
    outage = report["phases"][1]["rail_mbps"]
    total = list(rates(timeline, range(len(outage))))
    seconds = ticks(timeline[-1]["seconds"], 1, " s")
    top = 1.15 * max(rate for _, rate in total)
    plot = Plot("Mbit/s through a rail's failure and recovery", seconds, ticks(top, 500))
    plot.add("all rails", total)
    plot.add("the rail that is cut", rates(timeline, [outage.index(min(outage))]))
    for phase, label in ("outage", "cut"), ("healed", "healed"):
        plot.mark(next(at["seconds"] for at in timeline if at["phase"] == phase), label)
    return plot


if __name__ == "__main__":
    draw = {"bandwidth": bandwidth, "failover": failover}.get("".join(sys.argv[1:]))
    if not draw:
        sys.exit(__doc__)
    print(draw(json.load(sys.stdin)))
