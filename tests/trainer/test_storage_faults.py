"""Checkpoints on a real bucket, and on a real disk that fills up."""

import subprocess
import sys

import pytest
import torch

from kshot import InputError
from kshot.data_pipeline.storage import Location
from tests.cluster.namespaces import needs_namespaces
from tests.s3 import needs_s3, s3_server
from tests.tiny import LABELLED, QUICK, make_shards
from tests.trainer.rig import Pretraining, weights_in


@needs_s3
def test_a_run_resumes_from_a_bucket(bert, shards, tmp_path):
    rig = Pretraining(bert, shards)
    rig.run(tmp_path / "unbroken")
    with s3_server(tmp_path) as uri:
        rig.run(uri("run"), interrupt_at=6)
        (Location.of(uri("run/checkpoints/step-000000005")) / "state.json").write(b"half a move")
        assert rig.run(uri("run")) == [5, 6]
        Location.of(uri("run")).copy_to(Location.of(tmp_path / "run"))
    resumed, unbroken = weights_in(tmp_path / "run"), weights_in(tmp_path / "unbroken")
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


@needs_namespaces
def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(bert, tmp_path):
    size = 5 * (bert / "model.safetensors").stat().st_size  # a checkpoint is three models
    keys = QUICK | {"model": bert, "output": tmp_path, "train": LABELLED["train"]}
    overrides = [f"{key}={value}" for key, value in keys.items()]
    script = f'mount -t tmpfs -o size={size} none {tmp_path}; "$@"; echo $?; ls {tmp_path}/*/model'
    command = [sys.executable, "-m", "kshot", "run", "lpd", "checkpoint.every=2", *overrides]
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    result = subprocess.run([*namespace, *command], capture_output=True, text=True)
    assert result.stdout.split() == ["2", "step-000000002"]
    assert result.stderr.endswith("step-000000004: No space left on device\n")


def test_a_corrupt_shard_is_named(bert, examples, tmp_path):
    shards = make_shards(tmp_path, bert, [examples])
    content = bytearray((file := tmp_path / "shard-00000.tar").read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match=r"shard-00000\.tar is missing or damaged"):
        Pretraining(bert, shards).run(tmp_path / "run")
