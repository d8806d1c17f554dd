import pytest
from pyarrow import fs

from kshot.data_pipeline.outputs import Output
from kshot.data_pipeline.storage import Location, without_credentials


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    if request.param == "local":
        return Location.of(tmp_path) / "model"
    return Location(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "model")


def write(output, content, fail=False):
    with output.writing() as draft:
        with draft.uploading() as local:
            (local / "file").write_text(content)
        if fail:
            raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_output_whole(folder):
    old, new = Output(folder, {"lr": 1}), Output(folder, {"lr": 2})
    write(old, "old")
    with pytest.raises(KeyboardInterrupt):
        write(new, "new", fail=True)
    assert (old.is_done(), new.is_done(), (folder / "file").read()) == (True, False, b"old")
    write(new, "new")
    with folder.downloaded() as local:
        assert (local / "file").read_text() == "new"
    assert new.is_done()


def test_an_interrupted_first_write_is_neither_done_nor_in_the_way(folder):
    output = Output(folder, {"lr": 1})
    with pytest.raises(KeyboardInterrupt):
        write(output, "half", fail=True)
    assert (folder.exists(), output.is_done(), output.conflict()) == (False, False, None)


def test_a_conflict_names_what_changed(folder):
    write(Output(folder, {"lr": 1, "seed": 0}), "old")
    assert Output(folder, {"lr": 2, "seed": 0}).conflict().endswith("other lr")


def test_a_users_own_folder_is_a_conflict(folder):
    folder.make_folder()
    (folder / "notes").write(b"mine")
    assert "not made by kshot" in Output(folder, {"lr": 1}).conflict()


def test_credentials_are_cut_from_uris():
    assert without_credentials("a: s3://key:se/cr@t@bucket/x") == "a: s3://bucket/x"
    assert without_credentials("abfs://box@host/x?se=1&sig=abc") == "abfs://box@host/x?se=1&sig="
