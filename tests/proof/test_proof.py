"""The proof's own parts. Its real runs need an idle machine and 55 minutes: see `python -m tests.proof --help`."""

import json
import os
import subprocess
import sys
from itertools import islice

import psutil
import pytest

from tests.proof import __main__ as proof
from tests.proof.competitor import bursts, competing
from tests.proof.summary import CAUGHT, tally
from tests.proof.trials import SLOWER


def claim(ratio, winner="tensorized", noise=""):
    return {"winner": None if noise else winner, "noise": noise, "ratio": [ratio, 0.9 * ratio, 1.1 * ratio]}


BASELINE = {"training": claim(3), "alone": claim(100)}


def trial(kind, number=0, alarms=(), **claims):
    checked = {"status": int(bool(alarms)), "speed_alone": "fail" if CAUGHT in alarms else "pass"}
    return {"kind": kind, "number": number, "alarms": list(alarms)} | checked | BASELINE | claims


SOUND = [
    trial("busy"),
    trial("busy", training=claim(0.3, noise="it was busy"), alone=claim(50)),
    trial("unchanged"),
    trial("slower", alarms=["unproven: all rows"], alone=claim(80)),
    *[trial("slower", alarms=[CAUGHT], alone=claim(80))] * 9,
]


def test_the_counts_are_those_of_the_trials():
    counts = tally(SOUND, BASELINE)
    assert counts["holds"] and counts["too_noisy"] == {"busy": 1, "unchanged": 0, "slower": 0}
    assert (counts["right_winners"], counts["busy_intervals"], counts["busy_intervals_that_hold"]) == (1, 3, 2)
    assert (counts["caught"], counts["measured_slowdown"]) == (9, 0.2)


@pytest.mark.parametrize(
    "bad",
    [trial("busy", alone=claim(0.5, "stock")), trial("unchanged", alarms=["unproven: all rows"]), trial("slower")],
)
def test_a_wrong_winner_a_false_alarm_or_a_second_miss_breaks_it(bad):
    assert not tally([*SOUND, bad], BASELINE)["holds"]


def test_it_goes_on_after_an_interruption(tmp_path, monkeypatch):
    taken = []

    def fresh_trial(kind, number, work):
        taken.append(kind)
        if len(taken) == 2:
            raise KeyboardInterrupt
        return trial(kind, number, [CAUGHT] * (kind == "slower"))

    monkeypatch.setattr(proof, "measure_baseline", lambda folder: BASELINE)
    monkeypatch.setattr(proof, "fresh_trial", fresh_trial)
    monkeypatch.setattr(sys, "argv", ["proof", str(tmp_path / "out"), "--runs", "1", "--work", str(tmp_path)])
    with pytest.raises(KeyboardInterrupt):
        proof.main()
    assert proof.main() == 0 and taken == ["busy", "unchanged", "unchanged", "slower"]
    assert json.loads((tmp_path / "out/proof.json").read_text())["counts"]["caught"] == 1
    assert "The proof holds." in (tmp_path / "out/proof.md").read_text()


def test_the_competing_job_is_seeded_and_ends_with_its_block():
    first, again, other = (list(islice(bursts(seed, 2), 5)) for seed in (1, 1, 2))
    assert first == again != other
    before = set(psutil.Process().children())
    with competing(0, 2):
        started = set(psutil.Process().children()) - before
    assert len(started) == 2 and not any(process.is_running() for process in started)


def test_the_slower_loader_waits_a_quarter_of_its_epochs_time():
    script = """
import itertools, sitecustomize, torch, loaderbench as lb
ticks = itertools.count(400)
clock = itertools.chain([0, 100, 100], ticks)
sitecustomize.perf_counter = clock.__next__
(batch,) = lb.TensorizedLoader(torch.utils.data.TensorDataset(torch.arange(4)), 4)
print(batch[0].tolist(), next(ticks) - 1)
"""
    search = os.pathsep.join(filter(None, [str(SLOWER), os.environ.get("PYTHONPATH")]))
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": search}, text=True
    )
    assert printed.strip() == "[0, 1, 2, 3] 500"
