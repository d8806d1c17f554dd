import os
from pathlib import Path

import pytest

from kshot import InputError
from kshot.configs.schema import Workers
from kshot.trainer.progress import Progress

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_workers_report_progress_and_errors_and_keep_the_users_home():
    from kshot.cluster.train import run_on_workers

    def stage(on_progress):
        from kshot.trainer.world import World

        world = World.current()
        if world.is_leader:
            on_progress(Progress(os.environ["HOME"], *world.exchange(world.rank)[0]))
        else:
            world.exchange(world.rank)
        world.barrier()
        if not world.is_leader:
            raise InputError("file.txt:7: broken")

    seen = []
    with pytest.raises(InputError, match=r"^file\.txt:7: broken$"):
        run_on_workers(stage, Workers(2, 2), seen.append, note=seen.append)
    assert seen == [Progress(str(Path.home()), 0, 1)]


def test_a_worker_that_always_dies_ends_the_run():
    from kshot.cluster.train import run_on_workers

    notes = []
    with pytest.raises(InputError, match="3 attempts got no further"):
        run_on_workers(lambda _: os._exit(9), Workers(1, 1), print, notes.append)
    assert len(notes) == 2
