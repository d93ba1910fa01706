import pytest

from loaderbench.results.record import Record
from loaderbench.suites.notebook import BUNDLED
from loaderbench.suites.plan import make_plan
from loaderbench.suites.suite import find_suite
from loaderbench.training.graphs.published import published_bounds
from tests.graphs.planetoid_files import write_planetoid
from tests.notebooks.running import run_quietly


def test_two_ranks_train_as_one_does(tmp_path):
    """The last batch has 3 of the 31 training nodes, so the ranks must weigh their gradients unequally."""
    write_planetoid(tmp_path / "own", "papers", train=31)
    parameters = dict(graph="papers", data=str(tmp_path / "own"), device="cpu", batch_size=14)
    parameters |= dict(dropout=0.0, epochs=4, stages=2, monitor="val_loss", checkpoint_dir=str(tmp_path / "saved"))
    records = []
    for ranks in (1, 2):
        path = tmp_path / f"{ranks}.json"
        own = dict(parameters, ranks=ranks, record_path=str(path), log_dir=str(tmp_path / f"logs-{ranks}"))
        run_quietly(BUNDLED / "graph_training.ipynb", tmp_path, own)
        records.append(Record.model_validate_json(path.read_text()))
        assert len(list((tmp_path / f"logs-{ranks}").glob("*/*"))) == 3

    one, two = ({metric.name: metric.value for metric in record.metrics} for record in records)
    assert len(one) == 5 and one["Test accuracy"] > 0.8 and two == pytest.approx(one, abs=0.02)
    losses = [[epoch.loss for epoch in record.training.epochs] for record in records]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert len(records[1].training.rank_profiles) == 2 and records[0].unit == "nodes"


def test_the_suite_claims_every_published_accuracy(tmp_path):
    runs = [run.parameters for run in make_plan(find_suite("graph_training"), {"data": str(tmp_path)}).runs]
    claims = {(run["model"], run["graph"], run.get("repeats", 1)) for run in runs}
    assert {key[:2]: bounds for key in claims if (bounds := published_bounds(*key))} == {
        ("gcn", "cora"): {"at_least": 0.805, "at_most": 0.833},
        ("gcn", "citeseer"): {"at_least": 0.693, "at_most": 0.724},
        ("graphsage", "cora"): {"at_least": 0.791},
        ("graphsage", "citeseer"): {"at_least": 0.652},
    }
    assert {run["loader"] for run in runs} == {"stock", "tensorized", "ffcv"}
