"""LM-BFF's fine-tuning and scoring stages."""

from typing import Any

from kshot.configs.texts import NO_DEMONSTRATIONS, Demonstrations, Prompt, PromptSettings
from kshot.data_pipeline.outputs import Fingerprint, Output
from kshot.data_pipeline.prompts.inputs import PromptInputs
from kshot.data_pipeline.prompts.templates import readable
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer, resolve_model
from kshot.stage import ScoreStage, TrainingStage
from kshot.texts.data import LabelledTexts
from kshot.texts.prediction import load_text_model, text_card
from kshot.trainer.cards import PromptCard
from kshot.trainer.diagnosis import Evaluation
from kshot.trainer.metrics import evaluate_texts
from kshot.trainer.progress import OnProgress

RANKING = "ranking.json"


def card_for(
    settings: PromptSettings, data: LabelledTexts, prompt: Prompt, shown: Demonstrations
) -> PromptCard:
    template = readable(prompt.template) if prompt.template else None
    return PromptCard(
        parts=data.parts,
        columns=data.columns,
        metric=settings.metric,
        prompt=prompt.model_copy(update={"template": template}),
        demonstrations=shown,
        pool=[] if shown.mode == "none" else [text._replace(origin="") for text in data.train],
    )


def check_prompts(prompts: list[Prompt], settings: PromptSettings, data: LabelledTexts) -> None:
    """Builds each one's inputs, which refuses a template or label word that cannot work."""
    tokenizer = load_tokenizer(resolve_model(settings.model))
    for prompt in prompts:
        PromptInputs(tokenizer, prompt, NO_DEMONSTRATIONS, [], data.parts)


class PromptTraining(TrainingStage[PromptSettings, LabelledTexts]):
    @property
    def rows(self) -> int:
        return self.settings.finetune.batch

    def _training_inputs(self) -> Fingerprint:
        values = self._values("seed", "precision", "columns", "metric", "prompt", "finetune")
        order = {"prompt.words": [list(pair) for pair in self.settings.prompt.words.items()]}
        return values | order | self._checksums("train", "dev") | self._upstream()

    def _finetune(
        self,
        card: PromptCard,
        members: list[Location],
        on_progress: OnProgress,
        part: Output | None = None,
    ) -> None:
        from kshot.trainer.prompts.training import finetune

        self._train(on_progress, finetune, card, self.data.train, self.data.dev, members, part=part)

    @property
    def _scratch(self) -> Location:
        """For this stage's many runs, so that an interruption loses only those under way."""
        return self.root / "checkpoints" / f"{self.name}-runs"


class PromptFinetune(PromptTraining):
    name, folder_name, doing = "finetune", "model", "training on prompts"

    def fingerprint(self) -> Fingerprint:
        values = self._values("demonstrations", "search.ensemble")
        return self._training_inputs() | values | self._models("demonstrations.embedder")

    def run(self, on_progress: OnProgress) -> None:
        settings, data = self.settings, self.data
        prompts = [settings.prompt]
        if self.previous:
            ranking = (self.previous.folder / RANKING).read_json()[: settings.search.ensemble]
            prompts = [Prompt.model_validate(candidate["prompt"]) for candidate in ranking]
        best, *others = (card_for(settings, data, p, settings.demonstrations) for p in prompts)
        members = [self._scratch / f"member-{number}" for number in range(1, len(prompts))]
        for card, folder in zip(others, members, strict=True):
            fingerprint = self.output.fingerprint | {"member": card.prompt.model_dump(mode="json")}
            self._finetune(card, [], on_progress, Output(folder, fingerprint))
        self._finetune(best, members, on_progress)
        if self.executor.is_leader:
            self._scratch.remove_folder()

    def report(self) -> dict[str, Any]:
        return super().report() | {"card": text_card(self.folder).model_dump(exclude={"pool"})}


class PromptScore(ScoreStage[PromptSettings, LabelledTexts]):
    def fingerprint(self) -> Fingerprint:
        return self._values("precision", "baseline") | self._checksums("test") | self._upstream()

    def evaluate(self, on_progress: OnProgress) -> dict[str, Evaluation]:
        from kshot.trainer.prompts.model import PromptModel

        settings, data = self.settings, self.data
        name, texts = ("test", data.test) if data.test else ("dev", data.dev)
        trained = load_text_model(self.root / PromptFinetune.folder_name, settings.precision)
        result = evaluate_texts(trained.card, texts, trained.predict(texts, on_progress))
        evaluations = {name: data.with_overlap(result, texts)}
        del trained
        if settings.baseline and settings.finetune.steps:
            card = card_for(settings, data, settings.prompt, NO_DEMONSTRATIONS)
            source = resolve_model(settings.model)
            untrained = PromptModel.start(source, card, [], settings.precision, settings.seed)
            evaluations["baseline"] = evaluate_texts(
                card, texts, untrained.predict(texts, on_progress)
            )
        return evaluations
