"""`kshot.json`: what a model folder needs beside the files that transformers reads."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.configs.relations import Method
from kshot.configs.schema import MaxLength
from kshot.configs.texts import Columns, Demonstrations, Metric, Prompt
from kshot.data_pipeline.outputs import check_format
from kshot.data_pipeline.records import Text, Wording
from kshot.data_pipeline.relations.encoding import ALIKE_MARKERS, MARKERS
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source

FORMAT = 1
CARD = "kshot.json"
RELATIONS = "relations.safetensors"
EMBEDDER = "embedder"
"""The subfolder of a sentence encoder that the model also needs."""


class _Card(BaseModel):
    format: int = FORMAT

    def save(self, folder: Location) -> None:
        (folder / CARD).write_json(self.model_dump(mode="json"))


def _worded(stored: object) -> object:
    """A description may be stored without a name."""
    return Wording("", stored) if isinstance(stored, str) else stored


def _known(markers: dict[str, str]) -> dict[str, str]:
    if markers not in (MARKERS, ALIKE_MARKERS):
        raise ValueError("these are not kshot's markers")
    return markers


class RelationCard(_Card):
    task: Literal["relations"] = "relations"
    method: Method = "lpd"
    threshold: float | None = None
    """The score that parted a relation from none in training, if there was one."""
    markers: Annotated[dict[str, str], AfterValidator(_known)] = MARKERS
    max_length: MaxLength = 128
    pretrained_on: list[str] = []
    finetuned_on: list[str] = []
    descriptions: dict[str, Annotated[Wording, BeforeValidator(_worded)]] = {}

    @property
    def episode_threshold(self) -> float | None:
        """Milder than in training, because the pairs of a new relation score lower."""
        return self._threshold_plus(-0.04)

    @property
    def extraction_threshold(self) -> float | None:
        """Stricter than in episodes, because most of a document's pairs are unrelated."""
        return self._threshold_plus(0.06)

    def _threshold_plus(self, shift: float) -> float | None:
        return None if self.threshold is None else round(self.threshold + shift, 4)


class _TextCard(_Card):
    parts: Annotated[int, Field(ge=1, le=2)]
    """The number of texts in an example."""
    columns: Columns = Columns()
    metric: Metric = "accuracy"


class PromptCard(_TextCard):
    task: Literal["prompts"] = "prompts"
    prompt: Prompt
    demonstrations: Demonstrations
    pool: list[Text] = []
    """The training examples, only if demonstrations are drawn from them."""
    members: Annotated[int, Field(ge=0)] = 0
    """How many more models vote, from the subfolders `member-1` and up."""

    @property
    def labels(self) -> list[str]:
        return list(self.prompt.words)

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.prompt.bounds


class ProbeCard(_TextCard):
    task: Literal["classify"] = "classify"
    labels: list[str]
    bounds: None = None
    weights: dict[str, float] = {}
    """How much each view of the text counts, for a person to read."""


Card = RelationCard | PromptCard | ProbeCard
_CARDS: TypeAdapter[Card] = TypeAdapter(Annotated[Card, Field(discriminator="task")])


def read_card(source: Source) -> Card | None:
    """None for a model that kshot has not trained."""
    if isinstance(source, str) or not (source / CARD).exists():
        return None
    content = (source / CARD).read_json()
    if isinstance(content, dict):
        check_format(source, content.get("format"), FORMAT)
    try:
        return _CARDS.validate_python(content)
    except ValidationError as error:
        raise InputError(f"{source / CARD}: {first_problem(error)}") from None


def not_a_model(folder: Location, kind: str) -> InputError:
    inside = f"; try {folder / 'model'}" if (folder / "model").exists() else ""
    return InputError(f"{folder} is not the folder of a {kind}{inside}")


def relation_card(source: Source) -> RelationCard:
    """A blank one for any other encoder."""
    card = read_card(source)
    return card if isinstance(card, RelationCard) else RelationCard()
