"""Which stages a text recipe runs."""

from kshot.configs.texts import ClassifySettings, PromptSettings
from kshot.execution import Executor
from kshot.stage import AnyStage
from kshot.texts.data import LabelledTexts
from kshot.texts.probe_stages import Fit, ProbeScore
from kshot.texts.prompt_search import PromptSearch
from kshot.texts.prompt_stages import PromptFinetune, PromptScore, check_prompts


def plan_text_stages(
    settings: PromptSettings | ClassifySettings, executor: Executor
) -> list[AnyStage]:
    data = LabelledTexts.read(settings)
    wanted: dict[type[AnyStage], object]
    if isinstance(settings, PromptSettings):
        check_prompts([settings.prompt], settings, data)
        wanted = {
            PromptSearch: settings.search.is_wanted,
            PromptFinetune: True,
            PromptScore: data.test or data.dev,
        }
    else:
        wanted = {Fit: True, ProbeScore: data.test or data.dev}
    stages: list[AnyStage] = []
    for kind in filter(wanted.get, wanted):
        stages.append(kind(settings, data, executor, stages[-1] if stages else None))
        if isinstance(stages[-1], PromptFinetune):
            stages[-1].check_workers("finetune.batch")
    return stages
