"""SemEval-2010 task 8: a numbered sentence with `<e1>` and `<e2>`, its label, and a comment."""

import re
from collections.abc import Iterator

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.lines import read_lines
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.storage import Location

SENTENCE = re.compile(r'\d+\s+"(.*<e1>.*)"\s*$', re.MULTILINE)
_TAG = re.compile("(</?e[12]>)")
_TAGS = ("<e1>", "</e1>", "<e2>", "</e2>")


def read_semeval(file: Location) -> Iterator[Example]:
    lines = ((n, line.strip()) for n, line in read_lines(file) if not line.startswith("Comment"))
    for number, line in lines:
        sentence, label = SENTENCE.match(line), next(lines, (0, ""))[1]
        pieces = _TAG.split(sentence[1]) if sentence else []
        if sorted(pieces[1::2]) != sorted(_TAGS):
            raise InputError(f"{file}:{number}: expected a quoted sentence with <e1> and <e2>")
        if not label or SENTENCE.match(label):
            raise InputError(f"{file}:{number}: the sentence has no label on the next line")
        a, b, c, d = (len("".join(pieces[: pieces.index(tag) : 2])) for tag in _TAGS)
        if a >= b or c >= d:
            raise InputError(f"{file}:{number}: an entity is empty")
        yield Example("".join(pieces[::2]), (a, b), (c, d), label)
