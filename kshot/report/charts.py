"""The geometry of the report's charts. The page draws them as inline SVG."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 260, 130
_MOST_POINTS = 200
_CURVES = {"loss": "loss", "mlm_loss": "MLM loss", "accuracy": "batch accuracy", "dev": "dev score"}


class Chart(NamedTuple):
    title: str
    x_label: str
    points: list[list[float]]
    """In pixels."""
    low: list[float]
    high: list[float]
    """The values at the axes' ends, as x and y."""


def chart(
    title: str, x_label: str, points: Sequence[Sequence[float]], *, square: bool = False
) -> Chart:
    values = np.array(points, float)
    low, high = values.min(0), values.max(0)
    if square:
        low, high = np.full(2, low.min()), np.full(2, high.max())
    shares = np.divide(values - low, high - low, out=np.full_like(values, 0.5), where=high > low)
    pixels = np.abs(shares - [0, 1]) * [WIDTH, HEIGHT]
    return Chart(title, x_label, pixels.round(1).tolist(), low.tolist(), high.tolist())


def curves(stage: str, history: Sequence[Mapping[str, float]]) -> list[Chart]:
    charts = []
    for key, title in _CURVES.items():
        if points := [(row["step"], row[key]) for row in history if key in row]:
            runs = np.array_split(np.array(points), min(len(points), _MOST_POINTS))
            charts.append(chart(f"{stage}: {title}", "step", [run.mean(0) for run in runs]))
    return charts
