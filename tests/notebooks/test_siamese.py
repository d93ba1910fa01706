import numpy as np

from loaderbench.results.record import Record
from loaderbench.suites.notebook import BUNDLED
from loaderbench.suites.plan import make_plan
from loaderbench.suites.suite import find_suite
from tests.notebooks.running import run_quietly


def test_the_slow_line_is_named_and_the_fix_learns_an_embedding(tmp_path):
    # Two classes of 5,000, so that the search is as slow as on CIFAR-10. One is redder, by less than the noise.
    labels = np.arange(10_200) % 2
    images = np.random.default_rng(0).integers(0, 200, (len(labels), 16, 16, 3), np.uint8)
    images[labels == 1, :, :, 0] += 20
    data = tmp_path / "own.npz"
    np.savez(data, x_train=images[200:], y_train=labels[200:], x_test=images[:200], y_test=labels[:200])
    parameters = (
        make_plan(find_suite("siamese"), {"data": str(data), "batch_size": 50, "slow_batches": 2}).runs[0].parameters
    )
    parameters |= {"record_path": str(tmp_path / "record.json"), "device": "cpu"}
    run_quietly(BUNDLED / "siamese.ipynb", tmp_path, parameters)

    record = Record.model_validate_json((tmp_path / "record.json").read_text())
    metrics = {metric.name: metric.value for metric in record.metrics}
    assert metrics["Doctor names the slow line"] == 1
    assert record.curves[0].y[0] < 0.8 and metrics["AUC"] > 0.95
    assert record.training.images == 30_000 and record.cases[0].tags == ("fused",)
