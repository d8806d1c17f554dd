"""Relation extractors and text classifiers from a handful of examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kshot.configs.errors import InputError
    from kshot.evaluation import evaluate
    from kshot.extraction.extractor import RelationExtractor
    from kshot.pipeline import run
    from kshot.texts.classifier import Classifier
    from kshot.tuning.splits import tune

__all__ = ["Classifier", "InputError", "RelationExtractor", "evaluate", "run", "tune"]

# Imported on first use, so that `import kshot` costs nothing.
_HOMES = {
    "InputError": "configs.errors",
    "evaluate": "evaluation",
    "Classifier": "texts.classifier",
    "RelationExtractor": "extraction.extractor",
    "run": "pipeline",
    "tune": "tuning.splits",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kshot' has no attribute '{name}'")
    return getattr(import_module(f"kshot.{_HOMES[name]}"), name)
