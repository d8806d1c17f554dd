"""The relations to extract, from a relation file or from labelled examples in any layout."""

from collections import defaultdict
from collections.abc import Mapping

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.lines import first_text
from kshot.data_pipeline.readers.relation_file import is_relation_file, read_relation_file
from kshot.data_pipeline.readers.relations import means_none, read_examples
from kshot.data_pipeline.records import Example, Relation, Wording
from kshot.data_pipeline.storage import Location


def read_relations(file: Location, descriptions: Mapping[str, Wording]) -> list[Relation]:
    """`descriptions` serve those that have no words of their own."""
    if is_relation_file(first_text(file)):
        relations = [r for r in read_relation_file(file) if not means_none(r.label)]
    else:
        examples: dict[str, list[Example]] = defaultdict(list)
        for example in read_examples(file):
            if example.relation:
                examples[example.relation].append(example)
        relations = [Relation(label, examples=tuple(each)) for label, each in examples.items()]
    if not relations:
        raise InputError(f"{file} holds no relation")
    return [
        r if any(r.wording) else r._replace(wording=descriptions.get(r.label, Wording()))
        for r in relations
    ]
