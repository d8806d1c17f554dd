"""LM-BFF's files of templates and of label words, one candidate to a line."""

from collections.abc import Callable

from pydantic import ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.configs.texts import Prompt
from kshot.data_pipeline.prompts.templates import parse_template, readable
from kshot.data_pipeline.readers.lines import read_lines
from kshot.data_pipeline.storage import Location


def read_templates(file: Location, base: Prompt, on_skip: Callable[[str], None]) -> list[Prompt]:
    """A line may also give its own label words after a tab, as in LM-BFF's prompt files."""
    return _read(file, base, ("template", "words"), on_skip)


def read_mappings(file: Location, base: Prompt, on_skip: Callable[[str], None]) -> list[Prompt]:
    return _read(file, base, ("words",), on_skip)


def _read(
    file: Location, base: Prompt, fields: tuple[str, ...], on_skip: Callable[[str], None]
) -> list[Prompt]:
    """The authors' searches write unusable lines among the rest, so those are skipped."""
    prompts = []
    for number, line in read_lines(file):
        values = dict(zip(fields, line.strip().split("\t", len(fields) - 1), strict=False))
        try:
            prompts.append(_candidate(base, values))
        except InputError as error:
            on_skip(f"{file}:{number}: skipped: {error}")
    if not prompts:
        raise InputError(f"{file} holds no usable candidate")
    return prompts


def _candidate(base: Prompt, values: dict[str, str]) -> Prompt:
    try:
        prompt = Prompt.model_validate(base.model_dump() | values)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
    parse_template(template := readable(str(prompt.template)))
    return prompt.model_copy(
        update={"template": template, "words": _in_label_order(prompt.words, base)}
    )


def _in_label_order(words: dict[str, str], base: Prompt) -> dict[str, str]:
    if base.bounds and words.keys() == {"0", "1"}:  # LM-BFF's names for the ends of the scale
        return dict(zip(base.words, (words["0"], words["1"]), strict=True))
    if words.keys() != base.words.keys():
        raise InputError(f"the labels are {list(words)}, and the recipe's are {list(base.words)}")
    return {label: words[label] for label in base.words}
