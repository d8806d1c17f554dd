"""Real models, tokenizers and shards, small enough to build for each test run."""

import csv
import re
from collections import Counter
from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from kshot.cli import SAMPLE
from kshot.configs.loading import load_settings
from kshot.data_pipeline.corpus.shards import (
    MANIFEST,
    Manifest,
    Shards,
    ShardWriter,
    TokenizerEntry,
)
from kshot.data_pipeline.corpus.tables import SPAN_COLUMNS, table_of
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.relations.encoding import MARKERS, RelationEncoding
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer

CORPUS = {
    "corpus.documents": SAMPLE / "documents.jsonl",
    "corpus.triples": SAMPLE / "triples.tsv",
    "corpus.entities": SAMPLE / "entities.tsv",
}
LABELLED = {
    "descriptions": SAMPLE / "descriptions.json",
    "train": SAMPLE / "train.json",
    "test": SAMPLE / "test.json",
}
QUICK = {
    "precision": "fp32",
    "pretrain.steps": 6,
    "pretrain.pairs": 6,
    "pretrain.lr": 2e-4,
    "pretrain.weight_decay": 0.01,
    "finetune.steps": 6,
    "finetune.episodes": 1,
    "finetune.way": 5,
    "finetune.lr": 1e-3,
    "finetune.clip": 1.0,
    "evaluate.way": 5,
    "evaluate.shot": 1,
    "evaluate.episodes": 50,
}
WIDE = {
    "precision": "fp32",
    "descriptions": SAMPLE / "descriptions.json",
    "train": SAMPLE / "train*",
    "support": SAMPLE / "relations.md",
    "finetune.steps": 4,
    "finetune.way": 12,
    "finetune.negatives": 4,
    "finetune.lr": 3e-3,
}


def quick_settings(model, output, **keys):
    return load_settings("lpd", QUICK | {"model": model, "output": output} | keys)


_PECULIAR = {
    "distilbert": {"hidden_dim": 45, "dropout": 1e-12, "attention_dropout": 1e-12},
    "modernbert": {
        "local_attention": 16,
        "attention_dropout": 1e-12,
        "cls_token_id": 2,
        "sep_token_id": 3,
        "bos_token_id": 2,
        "eos_token_id": 3,
    },
    "albert": {"embedding_size": 12},
}


def make_model(folder, architecture, dropout=0.1, width=27):
    text = " ".join(file.read_text(encoding="utf-8") for file in sorted(SAMPLE.glob("*.json*")))
    counts_from_two = architecture in ("roberta", "mpnet")
    tokenizer = _byte_pairs(text, folder) if counts_from_two else _wordpiece(text)
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        type_vocab_size=2 if architecture == "bert" else 1,
        hidden_size=width,  # odd by default, so that two workers divide no tensor evenly
        num_attention_heads=3,
        num_hidden_layers=2,
        intermediate_size=45,
        max_position_embeddings=131,
        initializer_range=0.2,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        **_PECULIAR.get(architecture, {}),
    )
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _wordpiece(text):
    letters = [chr(code) for code in range(33, 127)]
    words = [word for word, _ in Counter(re.findall("[a-z]{2,}", text.lower())).most_common(1500)]
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = [*special, *letters, *(f"##{letter}" for letter in letters), *words]
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def _byte_pairs(text, folder):
    learner = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learner.train_from_iterator([text], 1500, special_tokens=special, show_progress=False)
    learner.save_model(str(folder))
    return transformers.RobertaTokenizer.from_pretrained(folder)


def encoding_of(model, max_length=64, markers=MARKERS):
    source = Location.of(model) if isinstance(model, Path) else model
    return RelationEncoding(load_tokenizer(source), max_length, markers)


def make_shards(folder, model, examples_by_shard):
    folder, encoding = Location.of(folder), encoding_of(model)
    sizes = Counter(example.relation for shard in examples_by_shard for example in shard)
    labels = {relation: label for label, relation in enumerate(sizes)}
    writer = ShardWriter(folder, encoding, list(sizes), labels, seed=0)
    entries = []
    for number, examples in enumerate(examples_by_shard):
        spans = zip(*((*example.head, *example.tail) for example in examples), strict=True)
        table = table_of(
            text=[example.text for example in examples],
            relation=[labels[example.relation] for example in examples],
            key=list(range(len(examples))),
            group=[number] * len(examples),
            **dict(zip(SPAN_COLUMNS, spans, strict=True)),
        )
        entries.append(writer(table))
    manifest = Manifest(
        examples=sizes.total(),
        counts={},
        drops={},
        excluded_relations=[],
        relations=sizes,
        tokenizer=TokenizerEntry(name="tiny", checksum=encoding.checksum),
        shards=entries,
    )
    (folder / MANIFEST).write_json(manifest.model_dump())
    return Shards.open(folder)


TOPICS = {"founded_by": "company history", "born_in": "Birth place", "borders": "NA"}


def topic_texts(examples):
    """The sample's sentences as a classification task with string labels."""
    return [Text((e.text,), TOPICS[e.relation]) for e in examples if e.relation in TOPICS]


def save_texts(file, texts):
    with file.open("w", newline="", encoding="utf-8") as stream:
        header = ["text", "text2"][: len(texts[0].parts)]
        csv.writer(stream).writerows([[*header, "label"], *([*t.parts, t.label] for t in texts)])
    return file


def make_t5(folder):
    pieces = ["<pad>", "</s>", "<unk>", "▁", ".", "▁.....", *"abcde", "▁the", "▁in", "▁of", "▁is"]
    vocabulary = [(piece, -1.0) for piece in (*pieces, *(f"<extra_id_{n}>" for n in range(4)))]
    tokenizer = transformers.T5Tokenizer(vocab=vocabulary, extra_ids=4)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 3}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    torch.manual_seed(0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
