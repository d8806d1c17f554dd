"""A text run's labelled files, read and checked before any long work."""

from dataclasses import dataclass
from typing import Self

from kshot.configs.errors import InputError
from kshot.configs.texts import ClassifySettings, Columns, PromptSettings
from kshot.console import note
from kshot.data_pipeline.labels import check_parts, labels_in, targets_of
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.trainer.diagnosis import Evaluation


@dataclass(frozen=True)
class LabelledTexts:
    train: list[Text]
    dev: list[Text]
    test: list[Text]
    columns: Columns
    parts: int

    @classmethod
    def read(cls, settings: PromptSettings | ClassifySettings) -> Self:
        files = {"train": settings.train, "dev": settings.dev, "test": settings.test}
        found = {key: read_texts(Location.of(f), settings.columns) for key, f in files.items() if f}
        if not found:
            raise InputError("nothing to run: set train or test")
        for key, file in found.items():
            note(f"{key}: {file.summary}")
        train, dev, test = (found[key].texts if key in found else [] for key in files)
        if dev and {text.parts for text in dev} == {text.parts for text in test}:
            raise InputError("dev and test are the same examples, and test must choose nothing")

        everything = train + dev + test
        check_parts(everything, parts := len(everything[0].parts))
        if isinstance(settings, PromptSettings):
            targets_of(everything, list(settings.prompt.words), settings.prompt.bounds)
        else:
            targets_of(everything, labels_in(train), None)
        return cls(train, dev, test, next(iter(found.values())).columns, parts)

    def with_overlap(self, evaluation: Evaluation, texts: list[Text]) -> Evaluation:
        others = {"train": self.train} | ({} if texts is self.dev else {"dev": self.dev})
        parts = {name: [text.parts for text in group] for name, group in others.items()}
        return evaluation.with_overlap([text.parts for text in texts], parts)
