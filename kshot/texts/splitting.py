"""`kshot split`: K-shot sets from a whole training file."""

from collections import Counter
from collections.abc import Sequence

from kshot.configs.errors import InputError
from kshot.configs.loading import load_settings
from kshot.configs.relations import RelationSettings
from kshot.configs.texts import PromptSettings
from kshot.console import note
from kshot.data_pipeline.labels import class_numbers, labels_in, shares
from kshot.data_pipeline.prompts.splits import draw_split, table_text
from kshot.data_pipeline.readers.columns import Table
from kshot.data_pipeline.readers.texts import texts_in
from kshot.data_pipeline.storage import Location

SEEDS = (13, 21, 42, 87, 100)


def write_splits(
    recipe: str, data: str, output: str, shots: int, dev_shots: int, seeds: Sequence[int]
) -> None:
    settings = load_settings(recipe, {"output": output, "train": data})
    if isinstance(settings, RelationSettings):
        raise InputError(f"{recipe} is not a recipe for texts")
    file = Location.of(data)
    table = Table.read(file, settings.columns)
    separator = table.separator
    texts = texts_in(table, settings.columns, labelled=True).texts
    if isinstance(settings, PromptSettings) and settings.prompt.bounds:
        labels, classes = ["low", "high"], (shares(texts, settings.prompt.bounds) >= 0.5).tolist()
    else:
        labels = labels_in(texts)
        classes = class_numbers(texts, labels).tolist()
    rarest, count = Counter(classes).most_common()[-1]
    if count < shots + dev_shots:
        raise InputError(
            f"{file}: '{labels[rarest]}' has {count} rows, of {shots + dev_shots} needed"
        )

    folders = {seed: Location.of(output) / f"{shots}-{seed}" for seed in seeds}
    for folder in filter(Location.exists, folders.values()):
        raise InputError(f"{folder} exists; remove it, or choose another output")
    header, suffix = [table.header] if table.header else [], "tsv" if separator == "\t" else "csv"
    for seed, folder in folders.items():
        folder.make_folder()
        for name, chosen in zip(
            ("train", "dev"), draw_split(classes, shots, dev_shots, seed), strict=True
        ):
            content = table_text([*header, *(table.body[row] for row in chosen)], separator)
            (folder / f"{name}.{suffix}").write(content.encode())
        note(f"split: {folder}")
