import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import GPT2Config

from kshot import InputError
from kshot.data_pipeline.storage import Location
from kshot.trainer.relations.model import RelationModel


def pickle_the_weights(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def drop_a_layer(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in weights.items() if ".1." not in k}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (pickle_the_weights, "model.safetensors"),
        (drop_a_layer, "lacks 16 weights"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut off"), "damaged"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda folder: GPT2Config().save_pretrained(folder), "'gpt2' model"),
        (lambda folder: (folder / "kshot.json").write_text('{"format": 2}'), "format 2"),
    ],
)
def test_an_unusable_model_is_refused(bert, tmp_path, damage, message):
    shutil.copytree(bert, tmp_path, dirs_exist_ok=True)
    damage(tmp_path)
    with pytest.raises(InputError, match=message):
        RelationModel.load(Location.of(tmp_path), {})


def test_a_length_past_the_models_positions_is_refused(roberta):
    with pytest.raises(InputError, match="at most 129 tokens"):
        RelationModel.load(Location.of(roberta), {}, max_length=130)


def test_a_description_stored_without_a_name_is_read(bert, tmp_path):
    shutil.copytree(bert, tmp_path, dirs_exist_ok=True)
    (tmp_path / "kshot.json").write_text(
        '{"format": 1, "task": "relations", "descriptions": {"a": "b"}}'
    )
    assert RelationModel.load(Location.of(tmp_path), {}).card.descriptions == {"a": ("", "b")}
