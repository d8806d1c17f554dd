"""The two stages of `classify`."""

from typing import Any

from kshot.configs.texts import ClassifySettings
from kshot.data_pipeline.labels import class_numbers, labels_in
from kshot.data_pipeline.outputs import Fingerprint, Output
from kshot.data_pipeline.tokenization import resolve_model
from kshot.stage import METRICS, ScoreStage, Stage, diagnosis_in, save_evaluations
from kshot.texts.data import LabelledTexts
from kshot.texts.prediction import text_card
from kshot.trainer.cards import ProbeCard
from kshot.trainer.diagnosis import Evaluation
from kshot.trainer.metrics import evaluate_texts
from kshot.trainer.progress import DEV, OnProgress, Progress


class Fit(Stage[ClassifySettings, LabelledTexts]):
    name, folder_name, doing = "fit", "model", "reading the examples, and cross-validating on them"
    makes_model = True

    def fingerprint(self) -> Fingerprint:
        values = self._values("precision", "columns") | self._models("embedder")
        return values | self._checksums("train") | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        self.executor.compute(self._fit, on_progress)

    def _fit(self, on_progress: OnProgress) -> None:
        from kshot.trainer.probes.model import ProbeModel

        settings, data = self.settings, self.data
        sources, labels = (self.source, resolve_model(settings.embedder)), labels_in(data.train)
        classes = class_numbers(data.train, labels)
        model, left_out = ProbeModel.fit(
            *sources, data.train, labels, classes, settings.precision, on_progress
        )
        model.card.columns = data.columns
        # The model folder may be shared, so the report's quotes of training texts stay out of it.
        evaluation = evaluate_texts(model.card, data.train, left_out)
        on_progress(Progress(self.name, 1, 1, {DEV: evaluation.scores["accuracy"]}))
        if not self.keeps_model:
            return
        with self._validation.writing() as draft:
            save_evaluations(draft, {"cross_validation": evaluation})
        with self.output.writing() as draft:
            model.save(draft)

    def conflict(self) -> str | None:
        return super().conflict() or self._validation.conflict()

    def metrics(self) -> dict[str, Any]:
        file = self._validation.folder / METRICS
        return file.read_json() if file.exists() else {}

    def report(self) -> dict[str, Any]:
        from kshot.trainer.probes.views import TEMPLATES

        card = text_card(self.folder)
        return diagnosis_in(self._validation.folder) | {
            "card": card.model_dump(),
            "templates": TEMPLATES[card.parts],
        }

    @property
    def _validation(self) -> Output:
        return Output(self.root / "cross-validation", self.output.fingerprint)


class ProbeScore(ScoreStage[ClassifySettings, LabelledTexts]):
    def fingerprint(self) -> Fingerprint:
        return self._values("baseline") | self._checksums("dev", "test") | self._upstream()

    def evaluate(self, on_progress: OnProgress) -> dict[str, Evaluation]:
        from kshot.trainer.probes.model import ProbeModel

        folder, data = self.root / Fit.folder_name, self.data
        card = ProbeCard.model_validate(text_card(folder))
        model, evaluations = ProbeModel.load(folder, card, self.settings.precision), {}
        for name, texts in {"test": data.test, "dev": data.dev}.items():
            if texts:
                trained, untrained = model.predict_with_baseline(texts, on_progress)
                evaluations[name] = data.with_overlap(evaluate_texts(card, texts, trained), texts)
                if self.settings.baseline:
                    evaluations.setdefault("baseline", evaluate_texts(card, texts, untrained))
        return evaluations
