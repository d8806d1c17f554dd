"""Filling the report's template. Everything that a user wrote is escaped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from kshot.configs.schema import Settings
from kshot.data_pipeline.storage import without_credentials
from kshot.evaluation import TITLES, caveats, headline
from kshot.report import charts

REPORT = "report.html"


def render_report(
    settings: Settings, config: str, metrics: Mapping[str, Any], details: Mapping[str, Any]
) -> str:
    source = (Path(__file__).parent / REPORT).read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    diagnosis = details.get("diagnosis", {})
    points = diagnosis.get("points")
    page: str = template.render(
        details,
        method=settings.method,
        model=without_credentials(settings.model),
        config=config,
        prepare=metrics.get("prepare"),
        titles=TITLES,
        results=[
            (key, headline(metrics[key]), caveats(metrics[key])) for key in TITLES if key in metrics
        ],
        curves=[
            curve
            for stage in ("pretrain", "finetune")
            for curve in charts.curves(stage, details.get(f"{stage}_history", []))
        ],
        scatter=points and charts.chart("predicted score", "true score", points, square=True),
        width=charts.WIDTH,
        height=charts.HEIGHT,
    )
    return page
