import pytest

from loaderbench.bookkeeping.conclusions import show_cases, show_speeds
from loaderbench.bookkeeping.runs import show_alone
from loaderbench.results.record import Case, Epoch, Training
from loaderbench.results.recording import save_record

BUSY = "other programs used 40% of the cores"


def concluded(tmp_path, capsys, ratio, disturbance=""):
    alone = Case(images=1000, epoch_seconds=[0.1] * 3, workers=2, disturbance=disturbance)
    fields = {"replay_ratios": [ratio] * 8, "disturbance": disturbance, "epochs_disturbance": disturbance}
    training = Training(images=1000, epochs=[Epoch(seconds=0.5, loss=1)] * 3, **fields)
    show_alone(alone)
    show_speeds(save_record(tmp_path / "run.json", "toy", {"loader": "stock"}, training=training, cases=[alone]))
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("ratio", "limit"), [(0.99, "The model is the limit"), (0.5, "holds training back"), (0.9, "too close to tell")]
)
def test_a_notebook_names_the_limit_only_if_the_interval_does(tmp_path, capsys, ratio, limit):
    text = concluded(tmp_path, capsys, ratio)
    assert limit in text and f"{ratio:.0%} of the speed of replay" in text
    assert text.count("10,000 images a second") == 2 and "2,000 images a second" in text


def test_a_disturbed_run_states_no_speed(tmp_path, capsys):
    text = concluded(tmp_path, capsys, 0.99, BUSY)
    assert "Too noisy to tell" in text and BUSY in text
    assert "images a second" not in text and "replay" not in text


def test_a_disturbed_case_is_never_called_the_slowest(capsys, monkeypatch):
    monkeypatch.setattr("loaderbench.bookkeeping.conclusions.show_bars", lambda bars, *_, **__: print(list(bars)))
    cases = [
        Case(name="a", images=10, epoch_seconds=[9], disturbance=BUSY),
        Case(name="b", images=10, epoch_seconds=[1]),
    ]
    show_cases("stock", cases, "images")
    text = capsys.readouterr().out
    assert "Its slowest is 'b', at 10 images" in text and "['b']" in text and BUSY in text
