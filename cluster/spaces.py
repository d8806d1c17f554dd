"""A search space as Ray Tune's searchers take it.

Tune sees numbers only: a choice is its place in the list. So any value can be searched, and none,
such as a URI with a password, reaches Tune's logs.
"""

import math
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter

from kshot.configs.tuning import Point, Range, Space, Tune

Config = dict[str, Any]


@dataclass(frozen=True)
class TuneSpace:
    space: Space
    settings: Tune

    @property
    def is_grid(self) -> bool:
        return self.settings.algorithm == "grid"

    @property
    def size(self) -> int:
        return math.prod(map(len, self.space.values())) if self.is_grid else self.settings.trials

    def domains(self) -> Config:
        return {key: self._domain(values) for key, values in self.space.items()}

    def point(self, config: Config) -> Point:
        return {
            key: values[config[key]] if isinstance(values, list) else _rounded(config[key])
            for key, values in self.space.items()
        }

    def searcher(self, seed: int, earlier: list[Point], at_once: int) -> Any:
        """It proposes the `earlier` points again, so that their results count without a rerun."""
        if self.settings.algorithm != "optuna":
            return BasicVariantGenerator(random_state=seed, max_concurrent=at_once)

        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        known = [config for point in earlier if (config := self._config(point))]
        # With the same seed, a resumed search would draw its first points again.
        search = OptunaSearch(points_to_evaluate=known, seed=seed + len(known))
        return ConcurrencyLimiter(search, at_once)

    def _domain(self, values: list[Any] | Range) -> Any:
        if isinstance(values, list):
            return (tune.grid_search if self.is_grid else tune.choice)(list(range(len(values))))
        low, high, log = values
        if isinstance(low, int):
            return (tune.lograndint if log else tune.randint)(low, int(high) + 1)
        return (tune.loguniform if log else tune.uniform)(low, high)

    def _config(self, point: Point) -> Config | None:
        """None for a point of another space."""
        config = {}
        for key, values in self.space.items():
            value = point.get(key, math.nan)
            is_number = isinstance(value, int | float)
            if isinstance(values, list) and value in values:
                config[key] = values.index(value)
            elif isinstance(values, Range) and is_number and values.low <= value <= values.high:
                config[key] = value
        return config if len(config) == len(self.space) == len(point) else None


def _rounded(value: float) -> float:
    """To three digits, so that the table shows the very value that was tried."""
    return value if isinstance(value, int) else float(f"{value:.3g}")
