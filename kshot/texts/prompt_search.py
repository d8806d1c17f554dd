"""LM-BFF's search stage: propose templates and label words, and rank them on dev."""

import math
from functools import partial
from typing import Any

from pydantic import BaseModel

from kshot.configs.errors import InputError
from kshot.configs.texts import NO_DEMONSTRATIONS, Prompt
from kshot.configs.tuning import Tune
from kshot.console import note
from kshot.data_pipeline.outputs import Fingerprint, digest
from kshot.data_pipeline.prompts.candidates import read_mappings, read_templates
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import resolve_model
from kshot.texts.prompt_stages import RANKING, PromptTraining, card_for, check_prompts
from kshot.trainer.cards import PromptCard
from kshot.trainer.progress import OnProgress
from kshot.trainer.trials import Trial, TrialLog, ranked

_FINALISTS_SHARE, _FEWEST_FINALISTS = 1 / 8, 3


class Candidate(BaseModel):
    dev: float | None = None
    percent_trained: int = 0
    prompt: Prompt


class PromptSearch(PromptTraining):
    name, folder_name, doing = "search", "search", "proposing prompts and ranking them on dev"
    makes_model, needs_ray = False, True

    def fingerprint(self) -> Fingerprint:
        values = self._values("search") | self._checksums(
            "search.template_file", "search.mapping_file"
        )
        del values["search.ensemble"], values["search.generator"]
        values |= self._models("search.generator") if self.settings.search.templates else {}
        return self._training_inputs() | values

    def run(self, on_progress: OnProgress) -> None:
        self.executor.connect()
        search, compute = self.settings.search, self.executor.compute
        ranking = self._ranked(compute(self._templates, on_progress), on_progress)
        if search.words or search.mapping_file:
            prompts = [each.prompt for each in ranking[: search.joint]] or [self.settings.prompt]
            ranking = self._ranked(compute(partial(self._words, prompts), on_progress), on_progress)
        if not ranking:
            raise InputError("the search found no usable prompt; raise search.templates or .words")
        with self.output.writing() as draft:
            (draft / RANKING).write_json([each.model_dump(mode="json") for each in ranking])
        self._scratch.remove_folder()

    def choice(self) -> dict[str, Any]:
        """The settings that use the best prompt, with no search."""
        best = self.metrics()[self.name]
        none = {"templates": 0, "words": 0, "template_file": None, "mapping_file": None}
        chosen = {"prompt.template": best["template"], "prompt.words": best["words"]}
        return chosen | {f"search.{key}": value for key, value in none.items()}

    def metrics(self) -> dict[str, Any]:
        ranking = (self.folder / RANKING).read_json()
        best = {key: ranking[0]["prompt"][key] for key in ("template", "words")}
        return {self.name: best | {"dev": ranking[0]["dev"], "candidates": len(ranking)}}

    def report(self) -> dict[str, Any]:
        return {"ranking": (self.folder / RANKING).read_json()}

    def _templates(self, on_progress: OnProgress) -> list[Prompt]:
        settings, search = self.settings, self.settings.search
        file = search.template_file
        prompts = read_templates(Location.of(file), settings.prompt, note) if file else []
        if search.templates:
            from kshot.trainer.prompts.template_search import propose_templates

            prompts += propose_templates(
                resolve_model(search.generator),
                settings.prompt,
                self.data.train,
                search.templates,
                settings.precision,
                on_progress,
            )
        return prompts

    def _words(self, templates: list[Prompt], on_progress: OnProgress) -> list[Prompt]:
        from kshot.trainer.prompts.word_search import propose_words

        settings, file, prompts = self.settings, self.settings.search.mapping_file, []
        each = math.ceil(settings.search.words / len(templates))
        search = settings.search.model_copy(update={"words": each})
        for prompt in templates:
            prompts += read_mappings(Location.of(file), prompt, note) if file else []
            if each:
                prompts += propose_words(
                    self.source, prompt, self.data.train, search, settings.precision
                )
        return prompts

    def _ranked(self, prompts: list[Prompt], on_progress: OnProgress) -> list[Candidate]:
        """Best first. Ties, which are common on a small dev set, keep the order of screening."""
        if not prompts:
            return []
        check_prompts(prompts, self.settings, self.data)  # before any is trained
        finalists = max(_FEWEST_FINALISTS, math.ceil(_FINALISTS_SHARE * len(prompts)))
        if self.settings.search.exhaustive or len(prompts) <= finalists:
            return self._trained(prompts)
        losses = self.executor.compute(partial(self._untrained_losses, prompts), on_progress)
        prompts = [prompts[n] for n in sorted(range(len(prompts)), key=losses.__getitem__)]
        rest = [Candidate(prompt=prompt) for prompt in prompts[finalists:]]
        return self._trained(prompts[:finalists]) + rest

    def _untrained_losses(self, prompts: list[Prompt], on_progress: OnProgress) -> list[float]:
        from kshot.trainer.prompts.screening import untrained_losses

        cards, texts = list(map(self._card, prompts)), self.data.train + self.data.dev
        return untrained_losses(self.source, cards, texts, self.settings.precision, on_progress)

    def _trained(self, prompts: list[Prompt]) -> list[Candidate]:
        from kshot.cluster.tune import Search, run_trials

        def on_trial(trial: Trial, total: int) -> None:
            prompt = prompts[trial.point["number"]]
            words = ", ".join(prompt.words.values())
            note(f"  dev {trial.score or 0:.3f}  {prompt.template}  ({words})  {trial.status}")

        shared = self.settings.tune.model_dump(include={"per_gpu", "per_node"})
        grid = Tune(asha=not self.settings.search.exhaustive, **shared)
        space = {"number": list(range(len(prompts)))}
        search = Search(partial(self._try, prompts), dict(space), grid, self.settings.seed)
        known_by = self.output.fingerprint | {"prompts": [each.model_dump() for each in prompts]}
        trials = ranked(run_trials(search, TrialLog(self._scratch / digest(known_by)), on_trial))
        if trials[0].error:
            raise InputError(trials[0].error)
        return [
            Candidate(dev=t.score, percent_trained=t.percent, prompt=prompts[t.point["number"]])
            for t in trials
        ]

    def _try(self, prompts: list[Prompt], trial: Trial, on_progress: OnProgress) -> None:
        self.keeps_model = False
        self._finetune(self._card(prompts[trial.point["number"]]), [], on_progress)

    def _card(self, prompt: Prompt) -> PromptCard:
        return card_for(self.settings, self.data, prompt, NO_DEMONSTRATIONS)
