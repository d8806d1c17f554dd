import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kshot
from kshot import Classifier, InputError
from kshot.data_pipeline.records import Text
from tests.tiny import save_texts

WORDS = {"late fee": "the city of", "NA": "was born in", "<b>bug</b>": "company founded by"}
TEXTS = [f"{words} {number}" for words in WORDS.values() for number in range(8)]
LABELS = [label for label in WORDS for _ in range(8)]


@pytest.fixture
def classifier(roberta, bert):
    return Classifier(roberta, bert, "fp32")


def test_it_works_in_a_pipeline_under_cross_validation(classifier):
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), classifier)
    assert cross_val_score(pipeline, np.array(TEXTS), LABELS, cv=2).mean() > 0.9


def test_numbers_stay_numbers_through_saving_and_pickling(classifier, tmp_path):
    with pytest.raises(NotFittedError):
        classifier.predict(TEXTS)
    labels = np.repeat([10, 2, 33], 8)
    classifier.fit(TEXTS, labels).save(tmp_path)
    for copy in Classifier.load(tmp_path, "fp32"), pickle.loads(pickle.dumps(classifier)):
        assert copy.classes_.tolist() == [2, 10, 33]
        np.testing.assert_array_equal(copy.predict(TEXTS), labels)
        np.testing.assert_allclose(copy.predict_proba(TEXTS), classifier.predict_proba(TEXTS))
    assert classifier.predict_proba([]).shape == (0, 3)
    with pytest.raises(InputError, match="not empty"):
        classifier.save(tmp_path)


def test_a_score_does_not_depend_on_its_neighbours(classifier):
    classifier.fit(TEXTS, LABELS)
    together = classifier.predict_proba(["", *TEXTS, "of " * 400])
    np.testing.assert_allclose(together[3], classifier.predict_proba(TEXTS[2:3])[0], atol=1e-5)


def test_pairs_are_read_as_pairs(classifier):
    pairs = [(text, other) for text in TEXTS[::2] for other in (text, "something else")]
    labels = ["same", "different"] * 12
    assert classifier.fit(np.array(pairs), labels).score(pairs, labels) == 1
    with pytest.raises(InputError, match=r"X\[0\]: one text, where a pair"):
        classifier.predict(TEXTS)


def test_the_end_of_a_long_text_counts(classifier):
    texts = ["and so on " * 60 + f"{text} " * 30 for text in TEXTS]
    assert classifier.fit(texts[::2], LABELS[::2]).score(texts[1::2], LABELS[1::2]) == 1


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a", None], [0, 1], r"X\[1\]: expected a text"),
        (["a", "b"], ["x", float("nan")], r"y\[1\]: expected a label"),
        (["a", "b"], ["x"], "2 texts and 1 labels"),
        (["a", "b"], ["x", "x"], "takes 2 to"),
        ("ab", [0, 1], "put it in a list"),
    ],
)
def test_bad_input_names_its_row(classifier, texts, labels, message):
    with pytest.raises(InputError, match=message):
        classifier.fit(texts, labels)


PREDICT = """
import atexit, os, sys
atexit.register(lambda: {"ray", "deepspeed"} & sys.modules.keys() and os._exit(9))
from kshot.cli import main
main()
"""


def test_a_run_reports_and_its_moved_model_predicts_offline(roberta, bert, tmp_path):
    train = [Text((text,), label) for text, label in zip(TEXTS, LABELS, strict=True)]
    test = [Text(("<script>the city of</script>",), "NA"), Text(("NA",), "NA"), *train[::5]]
    models = {
        "model": shutil.copytree(roberta, tmp_path / "a"),
        "embedder": shutil.copytree(bert, tmp_path / "b"),
    }
    files = {
        name: save_texts(tmp_path / f"{name}.csv", rows)
        for name, rows in {"train": train, "test": test}.items()
    }
    metrics = kshot.run("classify", models | files, output=tmp_path / "run", precision="fp32")
    assert metrics.keys() == {"cross_validation", "test", "baseline"}
    assert metrics["cross_validation"]["accuracy"] > 0.9

    page = (tmp_path / "run/report.html").read_text()
    assert "&lt;b&gt;bug&lt;/b&gt;" in page
    assert not re.search(r"<script|<b>bug|src=|href=|url\(", page)
    assert all(title in page for title in ("Before training", "Worst mistakes", "It was {mask}."))

    expected = Classifier.load(tmp_path / "run/model", "fp32").predict_proba(
        [t.parts[0] for t in test]
    )
    moved = shutil.move(tmp_path / "run/model", tmp_path / "moved")
    for folder in models.values():
        shutil.rmtree(folder)
    command = [
        sys.executable,
        "-c",
        PREDICT,
        "predict",
        moved,
        files["test"],
        "--precision",
        "fp32",
    ]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    assert rows[1]["text"] == "NA"
    assert list(rows[0]["scores"]) == ["<b>bug</b>", "late fee", "NA"]
    assert all(row["label"] == max(row["scores"], key=row["scores"].get) for row in rows)
    np.testing.assert_allclose([list(row["scores"].values()) for row in rows], expected, atol=1e-6)
