import datasets
import openpyxl
import pandas as pd
import pytest

import kshot
from kshot import InputError
from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.storage import Location
from kshot.frames import save_frame

COLUMNS = {"Complaint": ["too late", "NA", "=1+1 is wrong"], "Team": ["post", "post", "maths"]}


def pairs_in(file):
    return [(text.parts[0], text.label) for text in read_texts(Location.of(file), Columns()).texts]


def test_a_spreadsheet_with_a_title_reads_as_its_table(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Tickets"], [], ["Text", "Label"], ["too late", 1], [], [2024, 2.0]:
        book.active.append(row)
    book.create_sheet("empty")
    book.save(file := tmp_path / "t.xlsx")
    assert pairs_in(file) == [("too late", "1"), ("2024", "2")]
    book["empty"].append(["more"])
    book.save(file)
    with pytest.raises(InputError, match="several sheets"):
        pairs_in(file)


@pytest.mark.parametrize("kind", ["pandas", "datasets"])
def test_frames_keep_their_rows_and_their_labels_names(tmp_path, kind):
    frame = pd.DataFrame(COLUMNS).iloc[[2, 0, 1]]
    if kind == "datasets":
        frame = datasets.Dataset.from_dict(COLUMNS).class_encode_column("Team").select([2, 0, 1])
    expected = [("=1+1 is wrong", "maths"), ("too late", "post"), ("NA", "post")]
    assert pairs_in(tmp_path / save_frame(frame, Location.of(tmp_path))) == expected


def test_a_frame_trains_and_scores_with_its_own_column_names(bert, topics, tmp_path):
    frame = pd.DataFrame([(t.parts[0], t.label, t.label) for t in topics], columns=["a", "b", "c"])
    keys = {"model": bert, "embedder": bert, "columns": {"text": "a", "label": "c"}}
    metrics = kshot.run("classify", keys, train=frame, test=frame, output=tmp_path)
    assert kshot.evaluate(tmp_path / "model", frame)["log_loss"] == metrics["test"]["log_loss"]
