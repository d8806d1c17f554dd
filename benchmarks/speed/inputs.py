"""The models and texts to time: real ones, or random ones of the same sizes."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import transformers

from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.relations import read_descriptions, read_examples
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.records import Example, Text, Wording
from kshot.data_pipeline.storage import Location
from kshot.trainer.hardware import compute_dtype, current_device


@dataclass
class Inputs:
    folder: Path
    precision: str
    compile: bool
    bert: str
    roberta: str
    t5: str | None
    """None for random weights."""
    descriptions: dict[str, Wording]
    train: list[Example]
    test: list[Example]
    few_texts: list[Text]
    many_texts: list[Text]

    @property
    def dtype(self):
        return compute_dtype(self.precision, current_device())


def real_inputs(folder, precision, compile):
    data = Location.of(os.environ["KSHOT_DATA"])

    def texts(*files):
        return [text for f in files for text in read_texts(data / f"lmbff/{f}", Columns()).texts]

    reviews = texts("SST-2/test.tsv", "sst-5/test.csv", "cr/test.csv")
    return Inputs(
        *(folder, precision, compile),
        bert="google-bert/bert-base-uncased",
        roberta="FacebookAI/roberta-base",
        t5="google-t5/t5-base",
        descriptions=read_descriptions(data / "fewrel/pid2name.json"),
        train=read_examples(data / "fewrel/train_wiki_partial.json.gz"),
        test=read_examples(data / "fewrel/val_wiki.json.gz"),
        few_texts=texts("SST-2/16-42/train.tsv"),
        many_texts=[
            reviews[n] for n in np.random.default_rng(0).integers(len(reviews), size=10_000)
        ],
    )


def generated_inputs(folder, precision, compile):
    """One random BERT-base stands in for both encoders. Lengths follow FewRel's and SST-2's."""
    special = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *".:[]()",
        "it",
        "was",
        "great",
        "terrible",
    ]
    words, rng = [f"w{n}" for n in range(30_522 - len(special))], np.random.default_rng(0)
    vocabulary = {token: number for number, token in enumerate(special + words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(model := str(folder / "bert"))
    transformers.BertForMaskedLM(transformers.BertConfig()).save_pretrained(model)

    def sentence(mean):
        ranks = rng.zipf(1.2, 3 + int(rng.gamma(6, (mean - 3) / 6))) % len(words)
        return " ".join(words[rank] for rank in ranks)

    def examples(relations):
        texts = [(sentence(30), relation) for relation in relations for _ in range(700)]
        return [Example(t, (0, t.index(" ")), (t.rindex(" ") + 1, len(t)), r) for t, r in texts]

    descriptions = {f"R{number}": Wording("", sentence(18)) for number in range(80)}
    texts = [Text((sentence(23),), str(number % 2)) for number in range(10_000)]
    return Inputs(
        *(folder, precision, compile, model, model, None, descriptions),
        train=examples(list(descriptions)[:64]),
        test=examples(list(descriptions)[64:]),
        few_texts=texts[:32],
        many_texts=texts,
    )
