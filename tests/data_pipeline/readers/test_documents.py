import bz2
import gzip
import json
import random

import pyarrow as pa
import pytest
from pyarrow import parquet

from kshot import InputError
from kshot.data_pipeline import compression, storage
from kshot.data_pipeline.readers import lines, mediawiki, parts
from kshot.data_pipeline.readers.documents import document_parts
from kshot.data_pipeline.readers.files import checksum_at, files_at
from kshot.data_pipeline.readers.parts import read_parts, settle_broken
from kshot.data_pipeline.storage import Location

TEXTS = ['Zoë said "hi", twice.', "東京は首都。"]


def whole(file_parts):
    records, counts = read_parts(file_parts)
    settle_broken(counts, max_share=0)
    return records


def documents_in(file, column=None):
    return whole(document_parts(file, column))


def linked(document):
    return [(document.text[start:end], page) for start, end, page in document.links]


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), buffer := pa.BufferOutputStream())
    return buffer.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", "\ufeff" + "\r\n\r\n".join(json.dumps({"id": 1, "Text": t}) for t in TEXTS)),
        ("d.gz", gzip.compress("\n".join(json.dumps({"body": t}) for t in TEXTS).encode())),
        ("d.json", json.dumps([{"text": text} for text in TEXTS], indent=1)),
        ("D.CSV", 'Export\n\nid;TEXT\n1;"Zoë said ""hi"", twice."\n;\n2;東京は首都。\n'),
        ("d.tsv.bz2", bz2.compress(f"id\ttext\n1\t{TEXTS[0]}\n2\t{TEXTS[1]}".encode())),
        ("d.parquet", as_parquet(id=[1, 2], text=TEXTS)),
        ("d.txt", 'Zoë said\r\n"hi", twice.\r\n \r\n\r\n東京は首都。'),
        ("d.txt", 'Zoë said\r"hi", twice.\r\r東京は首都。\r'),
        (
            "d.csv",
            'Content\nid,description,contents\n1,x,"Zoë said ""hi"", twice."\n2,y,東京は首都。',
        ),
        ("wiki_00", "".join(f'<doc id="1" title="A">\n{text}</doc>\n' for text in TEXTS)),
    ],
)
def test_every_format_gives_the_same_documents(saved, name, content):
    assert [document.text for document in documents_in(saved(content, name))] == TEXTS


def test_the_text_may_be_in_any_column(saved):
    assert documents_in(saved("id,Story\n1,a b\n", "d.csv"), "story")[0].text == "a b"
    with pytest.raises(InputError, match="which column holds the text"):
        documents_in(saved("id,Story\n1,a b\n", "d.csv"))


def test_folders_and_patterns_name_their_files(saved, tmp_path):
    for name in "c/a/1.txt", "c/a/b/2.txt", "c/3.txt", "c/4.md", "c/.hidden", "c/_SUCCESS":
        saved(name, name)

    def names(path):
        return [file.name for file in files_at(Location.of(tmp_path / path))]

    assert names("c") == ["3.txt", "4.md", "1.txt", "2.txt"]
    assert (names("c/*.txt"), names("c/*/*.txt")) == (["3.txt"], ["1.txt"])
    assert names("c/**/*.txt") == ["3.txt", "1.txt", "2.txt"]
    before = checksum_at(Location.of(tmp_path / "c"))
    saved("changed", "c/a/b/2.txt")
    assert checksum_at(Location.of(tmp_path / "c")) != before
    with pytest.raises(InputError, match="no files"):
        names("c/*.csv")


def test_broken_lines_keep_their_numbers_across_parts(saved, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 50)
    content = [b'{"text": "fine"}'] * 100
    content[6], content[70], content[99] = b'{"id": 1}', b'{"text": "Zo\xeb"}', b'{"text": "cut'
    documents, counts = read_parts(document_parts(saved(b"\n".join(content), "d.jsonl"), None))
    shown = [message.partition("d.jsonl:")[2][:12] for message in settle_broken(counts, 0.03)]
    assert (len(documents), shown) == (97, ["7: expected ", "71: not UTF-", "100: not val"])
    with pytest.raises(InputError, match=r"d\.jsonl:7: .*3 of 100 records are broken"):
        settle_broken(counts, 0.02)


@pytest.mark.parametrize("parallel_from", [0, 1 << 30])
@pytest.mark.parametrize(("codec", "name"), [(gzip, "d.jsonl.gz"), (bz2, "d.jsonl.bz2")])
def test_a_cut_off_archive_is_an_error(saved, monkeypatch, codec, name, parallel_from):
    monkeypatch.setattr(compression, "_PARALLEL_FROM_BYTES", parallel_from)
    numbers = random.Random(0).sample(range(10**9), 20_000)
    stream = codec.compress(b"".join(b'{"text": "%d"}\n' % n for n in numbers), compresslevel=1)
    assert len(documents_in(saved(stream * 2, name))) == 40_000
    for size in len(stream) // 2, len(stream) - 3:
        with pytest.raises(InputError, match="cannot be read"):
            documents_in(saved(stream[:size], name))


def test_input_past_a_limit_is_refused(saved, monkeypatch):
    with pytest.raises(InputError, match=":1: over"):
        documents_in(saved("x" * (lines.MAX_LINE_CHARACTERS + 1)))
    bomb = saved(gzip.compress(b"\n" * (1 << 24)) * 1000, "d.jsonl.gz")
    with pytest.raises(InputError, match="expands to over 200 times"):
        list(document_parts(bomb, None))
    monkeypatch.setattr(storage, "MAX_WHOLE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="the most for such a file"):
        bomb.read()


def test_a_real_wikipedia_dump_gives_prose_links_and_redirects(sample, saved):
    documents = documents_in(dump := sample("mediawiki_xml/*"))
    redirects = whole(mediawiki.redirect_parts(dump))
    assert (len(documents), len(redirects)) == (106, 99)  # one redirect is not an article's
    assert redirects[0] == ("AccessibleComputing", "Computer accessibility")
    assert documents[0].text.lstrip().startswith("Anarchism is a political philosophy that")
    assert linked(documents[0])[1] == ("self-governed", "Self-governance")
    assert ("Sumerian", "Sumer") in [link for document in documents for link in linked(document)]
    assert any("A great brigand becomes" in document.text for document in documents)
    assert sum(mark in d.text for d in documents for mark in ("[[", "{{", "<ref", "thumb|")) < 3
    with pytest.raises(InputError, match="cut off"):
        documents_in(saved(dump.read()[:30_000]))


def test_real_wikiextractor_output_is_read_with_and_without_links(sample):
    with_links, plain = (
        documents_in(sample(f"wikiextractor/*.{k}.*")) for k in ("links", "nolinks")
    )
    counts = [sample(f"wikiextractor/*.{k}.*").read().count(b"\n") for k in ("links", "nolinks")]
    assert [len(with_links), len(plain)] == counts
    assert linked(with_links[1])[:2] == [
        ("political philosophy", "Political philosophy"),
        ("self-governed", "Self-governance"),
    ]
    assert not any("href=" in document.text for document in with_links)
    assert not any(document.links for document in plain)
