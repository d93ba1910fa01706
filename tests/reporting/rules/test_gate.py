"""When `loaderbench check` exits with 0."""

import pytest

from loaderbench.cli import main
from loaderbench.results.manifest import Floor
from loaderbench.results.record import Epoch, Metric, Training
from tests.results.made_up import case, record, results, save

GOOD = (0.9, 0.9, 0.9)


def trained(experiment="lenet", classes=10, fields=None, **accuracies):
    def training(value):
        return Training(images=100, epochs=[Epoch(seconds=1, loss=1, val_accuracy=value)], classes=classes)

    return [
        record(loader, seed, experiment, training=training(value), **(fields or {}))
        for loader, values in accuracies.items()
        for seed, value in enumerate(values)
    ]


def timed(**fields):
    speeds = {"stock": 100, "tensorized": 900}
    return [record(name, seed, cases=[case("flip", speeds[name])], **fields) for name in speeds for seed in range(3)]


def failed(records):
    return [each.model_copy(update={"status": "failed"}) for each in records]


PAIR = trained(stock=GOOD, tensorized=GOOD)
OTHER_DATA = {"data_fingerprint": "other"}
SHIFTED = trained(stock=(0, 0, 0), tensorized=(0, 0, 0), fields=OTHER_DATA)
CLAIM = {"metrics": [Metric(name="AUC", value=0.9, at_least=0.8, better="higher")]}
CASES = {
    "unchanged": (PAIR, PAIR, None),
    "agrees with stock": (PAIR, None, None),
    "one loader and a baseline": (trained(tensorized=GOOD), trained(tensorized=GOOD), None),
    "a new loader": (trained(stock=GOOD, tensorized=GOOD, ffcv=GOOD), PAIR, None),
    "a small gap in the noise": (trained(stock=(0.6,), tensorized=(0.6,), ffcv=(0.57,)), None, None),
    "fewer seeds": (trained(tensorized=(0.8,)), trained(tensorized=(0.8, 0.9, 0.9)), None),
    "a claim": (trained(tensorized=GOOD, fields=CLAIM), None, None),
    "speeds and a baseline": (timed(), timed(), None),
    "shifted labels": (SHIFTED, PAIR, "the data differs"),
    "shifted labels, no baseline": (SHIFTED, None, "no better than guessing"),
    "shifted labels in the baseline too": (SHIFTED, SHIFTED, "no better than guessing"),
    "nothing learnt": (trained(stock=(0.1,), tensorized=(0.1,)), None, "no better than guessing"),
    "other data, as accurate": (trained(stock=GOOD, tensorized=GOOD, fields=OTHER_DATA), PAIR, "new baseline"),
    "speeds on other data": (timed(**OTHER_DATA), timed(), "the data differs"),
    "one seed collapses": (trained(stock=GOOD, tensorized=(0.9, 0.9, 0.1)), PAIR, "Run more seeds"),
    "one seed collapses, no baseline": (trained(stock=GOOD, tensorized=(0.9, 0.9, 0.1)), None, "Run more seeds"),
    "one loader": (trained(tensorized=GOOD), None, "no accuracy was compared"),
    "stock and a bound": (trained(stock=GOOD, replay=GOOD), None, "no accuracy was compared"),
    "a failed baseline": (PAIR, failed(PAIR), "Run the baseline again"),
    "a half-failed baseline": (PAIR + trained("b", stock=GOOD), PAIR + failed(trained("b", stock=GOOD)), "again"),
    "a baseline of another suite": (PAIR, trained("other", stock=GOOD), "is missing"),
    "a baseline without accuracy": (PAIR, trained(stock=(None,), tensorized=(None,)), "no accuracy was compared"),
    "a row that nothing can judge": (PAIR + trained("new", tensorized=GOOD), PAIR, "not judged"),
    "speeds alone": (timed(), None, "nothing else was found sound"),
    "speeds and an unlike baseline": (timed(parameters={"batch_size": 1}), timed(), "nothing else was found sound"),
}


@pytest.mark.parametrize(("now", "before", "complaint"), CASES.values(), ids=CASES)
def test_it_passes_only_what_it_found_sound(now, before, complaint, tmp_path, capsys):
    baseline = ["--baseline", str(save(results(before), tmp_path / "before"))] if before else []
    assert main(["check", str(save(results(now), tmp_path / "now")), *baseline]) == (1 if complaint else 0)
    blocking = [line for line in capsys.readouterr().out.splitlines() if line.startswith(("fail", "unproven"))]
    assert any(complaint in line for line in blocking) if complaint else not blocking


@pytest.mark.parametrize(
    ("records", "floor", "status"),
    [
        (timed(), {"versus": "stock", "at_least": 5}, 0),
        (timed(), {"versus": "stock", "at_least": 50}, 1),
        (timed(), {"versus": "ffcv", "at_least": 5}, 1),
        (timed(), {"versus": "stock", "at_least": 5, "except_cases": "f*"}, 1),
        (timed() + trained("b", tensorized=GOOD), {"versus": "stock", "at_least": 5}, 1),
    ],
)
def test_goals_suffice_only_if_they_were_judged_and_there_is_no_accuracy(records, floor, status, tmp_path):
    assert main(["check", str(save(results(records, floors=[Floor(**floor)]), tmp_path)), "--goals"]) == status
