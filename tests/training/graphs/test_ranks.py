import subprocess
import sys

from ignite.engine import Events

from loaderbench.training.graphs import Neighbours
from tests.training.graphs import two_ranks


def test_two_ranks_stay_alike_and_resume_on_two_or_one(tmp_path, pytestconfig):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", two_ranks.__name__, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=250)
    assert done.returncode == 0, done.stderr

    alone, epochs = two_ranks.staged(Neighbours(10)), []
    alone.engine.add_event_handler(Events.EPOCH_STARTED, lambda engine: epochs.append(engine.state.epoch))
    alone.fit(tmp_path / "left")
    assert epochs == [4, 5] and alone.task.graph.train_mask.sum() > 24
