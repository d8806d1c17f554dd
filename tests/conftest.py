import os
from pathlib import Path

import hypothesis
import pytest

import kshot
from kshot.cluster.session import connected
from kshot.data_pipeline.readers.relations import read_descriptions, read_examples
from kshot.data_pipeline.storage import Location
from tests.tiny import SAMPLE, WIDE, make_model, make_shards, make_t5, topic_texts

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # or the S3 client asks which cloud it is on
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="session")
def roberta(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("roberta"), "roberta")


@pytest.fixture(scope="session")
def bert_without_dropout(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("steady"), "bert", dropout=0.0)


@pytest.fixture(scope="session", params=["bert", "roberta"])
def any_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def examples():
    return read_examples(Location.of(SAMPLE / "train.json"))


@pytest.fixture(scope="session")
def topics(examples):
    return topic_texts(examples)


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    return make_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def descriptions():
    return read_descriptions(Location.of(SAMPLE / "descriptions.json"))


@pytest.fixture(scope="session")
def shards(tmp_path_factory, bert, examples):
    """One shard of the sample's training examples, in the tiny BERT's tokens."""
    return make_shards(tmp_path_factory.mktemp("shards"), bert, [examples])


@pytest.fixture(scope="session")
def relation_model(tmp_path_factory, bert):
    """A tiny model that has learned the sample's training relations, with its four to extract."""
    output = tmp_path_factory.mktemp("relations")
    kshot.run("relations", WIDE | {"model": bert, "output": output, "finetune.steps": 400})
    return output / "model"


@pytest.fixture(scope="module")
def ray_cluster():
    with connected(None, workers=2):
        yield


@pytest.fixture(scope="session")
def real_data():
    if "KSHOT_DATA" not in os.environ:
        pytest.skip("KSHOT_DATA is not set")
    return Path(os.environ["KSHOT_DATA"])
