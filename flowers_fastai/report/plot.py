"""A chart as plain values, which the page draws as SVG and `png.py` as pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MOST_STEPS = 5


class Point(NamedTuple):
    x: float
    y: float
    radius: float = 3
    """In pixels. At 0 only the line shows."""


class Series(NamedTuple):
    label: str
    """Empty for one that the legend leaves out."""
    colour: str
    points: Sequence[Point]
    joined: bool = True
    hollow: bool = False


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def of_counts(cls, title: str, values: Sequence[float]) -> Axis:
        """Ticks at whole numbers. A lone value stands in the middle."""
        low, high = min(values), max(values)
        step, margin = max(1, int(_round_step(high - low or 1))), (high - low) / 30 or 1
        ticks = range(math.ceil(low / step) * step, int(high) + 1, step)
        return cls(title, low - margin, high + margin, {tick: f"{tick:,}" for tick in ticks})

    @classmethod
    def of_values(cls, title: str, values: Sequence[float], percent: bool = False) -> Axis:
        """From a round number below the values to one above them."""
        low, high = min(values), max(values)
        low = min(low, high - 0.04) if percent and high >= 0.04 else low
        step = _round_step(high - low or abs(high) or 1)
        first = math.floor(low / step + 1e-9)
        last = max(first + 1, math.ceil(high / step - 1e-9))
        ticks = [number * step for number in range(first, last + 1)]
        labels = [f"{100 * tick:.4g}%" if percent else f"{tick:,.6g}" for tick in ticks]
        return cls(title, ticks[0], ticks[-1], dict(zip(ticks, labels, strict=True)))

    def place(self, value: float) -> float:
        """From 0 at the axis's start to 1 at its end."""
        return (value - self.low) / (self.high - self.low)


class Chart(NamedTuple):
    """Its text is ours alone. Users' names go in tables, where they can wrap and the browser has their fonts."""

    x: Axis
    y: Axis
    series: Sequence[Series]


def _round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(span / _MOST_STEPS))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * _MOST_STEPS >= span * (1 - 1e-9))
