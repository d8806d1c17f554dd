"""The last stage: saving the user's relations with the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kshot.configs.relations import RelationSettings
from kshot.data_pipeline.outputs import Fingerprint, Output
from kshot.relations.stages import Labelled
from kshot.stage import Stage
from kshot.trainer.cards import RELATIONS
from kshot.trainer.progress import OnProgress

_RECEIPT = "relations.source.json"


@dataclass(frozen=True)
class _SavedRelations(Output):
    """One file in the model's folder. The pipeline may replace its own, but not a user's."""

    def is_done(self) -> bool:
        return self._receipt() == self.fingerprint

    def conflict(self) -> str | None:
        is_foreign = (self.folder / RELATIONS).exists() and self._receipt() is None
        return f"{self.folder / RELATIONS} was not saved by a run" if is_foreign else None

    def seal(self) -> None:
        (self.folder / _RECEIPT).write_json(
            [self.fingerprint, (self.folder / RELATIONS).checksum()]
        )

    def _receipt(self) -> Fingerprint | None:
        if not ((self.folder / _RECEIPT).exists() and (self.folder / RELATIONS).exists()):
            return None
        fingerprint, checksum = (self.folder / _RECEIPT).read_json()
        return fingerprint if checksum == (self.folder / RELATIONS).checksum() else None


class Teach(Stage[RelationSettings, Labelled]):
    name, folder_name, doing = "teach", "model", "encoding the relations of support"

    @cached_property
    def output(self) -> _SavedRelations:
        return _SavedRelations(self.folder, self.fingerprint())

    def fingerprint(self) -> Fingerprint:
        return self._values("precision") | self._checksums("support") | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        if self.executor.is_leader:
            self.executor.compute(self._save, on_progress)
            self.output.seal()

    def metrics(self) -> dict[str, Any]:
        return {}

    def report(self) -> dict[str, Any]:
        return {}

    def _save(self, on_progress: OnProgress) -> None:
        from kshot.extraction.extractor import RelationExtractor

        settings = self.settings
        extractor = RelationExtractor.load(
            self.folder, settings.support, precision=settings.precision
        )
        extractor.known.save(self.folder / RELATIONS)
