from ignite.engine import Events

from loaderbench.training.graphs import Neighbours
from tests.training.graphs import two_ranks


def test_two_ranks_stay_alike_and_resume_on_two_or_one(tmp_path, run_on_two_ranks):
    run_on_two_ranks("-m", two_ranks.__name__, tmp_path)

    alone, epochs = two_ranks.staged(Neighbours(10)), []
    alone.engine.add_event_handler(Events.EPOCH_STARTED, lambda engine: epochs.append(engine.state.epoch))
    alone.fit(tmp_path / "left")
    assert epochs == [4, 5] and alone.task.graph.train_mask.sum() > 24
