import os
from pathlib import Path

import pytest

from kshot import InputError
from kshot.data_pipeline.storage import Location
from kshot.trainer.progress import Progress

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_workers_report_progress_and_errors_and_keep_the_users_home(tmp_path):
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
        run_on_workers(stage, 2, Location.of(tmp_path), seen.append)
    assert seen == [Progress(str(Path.home()), 0, 1)]
    assert not list(tmp_path.iterdir())
