"""LM-BFF's search stage: propose templates and label words, and rank them on dev."""

from itertools import chain
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.texts import NO_DEMONSTRATIONS, Prompt
from kshot.console import note
from kshot.data_pipeline.outputs import Fingerprint, digest
from kshot.data_pipeline.prompts.candidates import read_mappings, read_templates
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import resolve_model
from kshot.stage import training_state
from kshot.texts.prompt_stages import RANKING, PromptTraining, card_for, check_prompts
from kshot.trainer.progress import OnProgress

Ranking = list[tuple[float, Prompt]]


class PromptSearch(PromptTraining):
    name, folder_name, doing = "search", "search", "proposing prompts and ranking them on dev"
    makes_model = False

    def fingerprint(self) -> Fingerprint:
        values = self._values("search") | self._checksums(
            "search.template_file", "search.mapping_file"
        )
        del values["search.ensemble"]
        return self._training_inputs() | values

    def run(self, on_progress: OnProgress) -> None:
        search, manual = self.settings.search, self.settings.prompt
        ranking = self._ranked(self._templates(on_progress), on_progress)
        if search.words or search.mapping_file:
            prompts = [prompt for _, prompt in ranking[: search.joint]] or [manual]
            each = -(-search.words // len(prompts))
            candidates = list(chain.from_iterable(self._words(prompt, each) for prompt in prompts))
            ranking = self._ranked(candidates, on_progress)
        if not ranking:
            raise InputError("the search found no usable prompt; raise search.templates or .words")
        self.executor.barrier()
        if self.executor.is_leader:
            rows = [{"dev": score, "prompt": p.model_dump(mode="json")} for score, p in ranking]
            with self.output.writing() as draft:
                (draft / RANKING).write_json(rows)
            self._trials.remove_folder()
        self.executor.barrier()

    def metrics(self) -> dict[str, Any]:
        ranking = (self.folder / RANKING).read_json()
        best = {key: ranking[0]["prompt"][key] for key in ("template", "words")}
        return {self.name: best | {"dev": ranking[0]["dev"], "candidates": len(ranking)}}

    def report(self) -> dict[str, Any]:
        return {"ranking": (self.folder / RANKING).read_json()}

    def _templates(self, on_progress: OnProgress) -> list[Prompt]:
        from kshot.trainer.prompts.template_search import propose_templates

        settings, search = self.settings, self.settings.search
        file = search.template_file
        prompts = read_templates(Location.of(file), settings.prompt, note) if file else []
        if search.templates:
            prompts += propose_templates(
                resolve_model(search.generator),
                settings.prompt,
                self.data.train,
                search.templates,
                settings.precision,
                on_progress,
            )
        return prompts

    def _words(self, prompt: Prompt, count: int) -> list[Prompt]:
        from kshot.trainer.prompts.word_search import propose_words

        settings, file = self.settings, self.settings.search.mapping_file
        prompts = read_mappings(Location.of(file), prompt, note) if file else []
        if count:
            search = settings.search.model_copy(update={"words": count})
            prompts += propose_words(
                self.source, prompt, self.data.train, search, settings.precision
            )
        return prompts

    def _ranked(self, prompts: list[Prompt], on_progress: OnProgress) -> Ranking:
        """Best first. Ties, which are common on a small dev set, keep the order of proposal."""
        check_prompts(prompts, self.settings, self.data)  # before any is trained
        ranking = []
        for number, prompt in enumerate(prompts, start=1):
            ranking.append((score := self._score(prompt, on_progress), prompt))
            words = ", ".join(prompt.words.values())
            note(f"  {number}/{len(prompts)}  dev {score:.3f}  {prompt.template}  ({words})")
        return sorted(ranking, key=lambda candidate: -candidate[0])

    def _score(self, prompt: Prompt, on_progress: OnProgress) -> float:
        from kshot.trainer.prompts.training import try_prompt

        trial = self._trial(digest(prompt.model_dump(mode="json"))[:16], prompt)
        if not trial.is_done():
            card = card_for(self.settings, self.data, prompt, NO_DEMONSTRATIONS)
            self._train(on_progress, try_prompt, card, self.data.train, self.data.dev, trial=trial)
        return float(training_state(trial.folder)["best_score"])
