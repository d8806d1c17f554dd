import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshot import InputError
from kshot.configs.loading import builtin_recipes, load_settings
from kshot.configs.texts import Columns
from kshot.data_pipeline.labels import class_numbers, labels_in, shares, targets_of
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location

ROWS = [("I paid twice, why?", "billing dispute"), ("NA", "other"), ('A "big"; bug', "other")] * 2


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")

    def read(content, name="file.csv", labelled=True, **columns):
        (folder / name).write_bytes(content.encode())
        found = read_texts(Location.of(folder / name), Columns(**columns), labelled=labelled)
        return [(*text.parts, text.label) for text in found.texts]

    return read


def saved(rows, separator=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


@given(
    separator=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    header=st.sampled_from([None, ("text", "label"), ("TEXT ", "Label"), ("Anliegen", "Art")]),
    title=st.sampled_from([[], [["Tickets, May"], []], [["Tickets", ""], ["", ""]]]),
    label_first=st.booleans(),
    mark=st.sampled_from(["", "\ufeff"]),
    multiline=st.booleans(),
)
def test_any_saving_gives_the_same_rows(
    read, separator, end, header, title, label_first, mark, multiline
):
    body = [*ROWS, ("two\n\nparagraphs", "other")] if multiline else ROWS
    table = [row[::-1] if label_first else row for row in ([header] if header else []) + body]
    rows = (title if header else []) + table + [["", ""]]
    assert read(mark + saved(rows, separator, end)) == body


def test_glues_unescaped_quotes_join_no_lines(read):
    content = 'sentence\tlabel\n"Open\t0\nclosed"\t1\n"So" he said\t1\n'
    assert read(content, "a.tsv") == [('"Open', "0"), ('closed"', "1"), ('"So" he said', "1")]


def test_a_label_that_looks_like_a_column_name_is_not_a_header(read):
    assert len(read("question,Why?\nbug,It broke\nquestion,How?\nbug,Crash\n")) == 4


def test_known_names_win_over_other_columns(read):
    assert read("id,premise,hypothesis,label\n1,a,b,x\n") == [("a", "b", "x")]
    assert read("id,a,b\n1,x,y\n", text="B", label="a") == [("y", "x")]
    assert read('{"id": 1, "text": "a", "label": 0}\n', "a.jsonl") == [("a", "0")]


def test_texts_to_predict_need_no_label(read):
    expected = [("a, b", None), ("NA", None)]
    assert read('text\n"a, b"\nNA\n', labelled=False) == expected
    assert read("Tickets\ntext\na, b\nNA\n", labelled=False) == expected
    assert read("a, b\n\nNA\n", "a.txt", labelled=False) == expected
    assert read("text\tid\na, b\t1\nNA\t2\n", "a.txt", labelled=False) == expected
    assert read('1,"a, b"\n2,NA\n', labelled=False) == expected
    with pytest.raises(InputError, match="which column holds the text"):
        read("Hi there, I was charged\nWell, it broke\n", labelled=False)


@pytest.mark.parametrize(
    "content",
    [
        "What did the customer say?,Category\nHi I paid,topic\nIt broke,bug\n",
        "text,topic\nHi I paid,topic\ntext,topic\nIt broke,bug\n",
        "Tickets export,2024-01-01\ntext,label\nHi I paid,topic\nIt broke,bug\n",
        "text,label,notes\nHi I paid,topic\nIt broke,bug,urgent\n",
        "subject,description,label\nHi I paid,,topic\nIt broke,,bug\n",
    ],
)
def test_headers_as_people_write_them(read, content):
    assert read(content) == [("Hi I paid", "topic"), ("It broke", "bug")]


def test_a_comma_in_every_text_is_not_the_separator(read):
    assert read("Hi, I paid;a\nWell, it broke;a\n") == [
        ("Hi, I paid", "a"),
        ("Well, it broke", "a"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb, c,x\nd,y\n", "file.csv:3: 3 cells"),
        ("text,label\na,x\nb,\nc,y\n", "file.csv:3: the label is empty"),
        ('text,label\na,x\n"b,x\nc,y\n', "file.csv:3: a quote"),
        ("id,note,team\n1,a,x\n2,b,x\n", "Set columns.text to one of: id, note, team"),
        ("text,label,Label\na,x,y\n", "two columns are named 'label'"),
        ("Cancel plan,leaving\nIt broke,bug\nA crash,bug\n", "file.csv:1: is this a header"),
        ("id,text\n1,a\n2,b\n3,c\n", "which column holds the label"),
        ("text,label\na,x\nb\n", "file.csv:3: the row ends before 'label'"),
        ("text,label\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_labels_differing_in_case_or_spaces_are_one():
    texts = [Text(("",), label, "f:3") for label in ("Late  fee", "bug", "late fee", "late fee")]
    assert labels_in(texts) == ["bug", "late fee"]
    assert class_numbers(texts, ["bug", "late fee"]).tolist() == [1, 0, 1, 1]
    with pytest.raises(InputError, match="f:3: 'bug' is not among"):
        class_numbers(texts, ["late fee"])


@pytest.mark.parametrize("label", ["0.9", "nan", "3,5"])
def test_a_score_must_lie_on_the_scale(label):
    assert shares([Text(("",), "2")], (1, 5)).tolist() == [0.25]
    with pytest.raises(InputError, match="not a number from 1 to 5"):
        shares([Text(("",), label)], (1, 5))


@pytest.mark.parametrize("recipe", [name for name in builtin_recipes() if "lmbff/" in name])
def test_every_lmbff_split_is_read_whole(real_data, recipe):
    settings = load_settings(recipe, {"output": "-", "train": "-"})
    prompt = settings.prompt
    (task,) = (f for f in (real_data / "lmbff").iterdir() if recipe.endswith(f"/{f.name.lower()}"))
    for file in task.glob("**/*.?sv"):
        texts = read_texts(Location.of(file), settings.columns).texts
        targets_of(texts, list(prompt.words), prompt.bounds)
        has_header = file.suffix == ".tsv" and task.name != "CoLA"
        assert len(texts) == len(file.read_bytes().splitlines()) - has_header
        assert len(texts[0].parts) == 1 + ("text2" in prompt.template)
