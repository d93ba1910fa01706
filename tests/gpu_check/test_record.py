import pytest

from loaderbench.gpu_check.record import EXPERIMENTS, Findings, ratio_text
from loaderbench.gpu_check.worker import PASSED, Outcome
from loaderbench.reporting.rows import gather
from loaderbench.results.facts import environment_facts
from loaderbench.results.folder import load_results


@pytest.mark.parametrize(("measured", "text"), [(0.8, "0.8x (95%"), (1.02, "1x (95%"), (1.5, "Too noisy to tell")])
def test_the_printed_ratio_to_replay_is_the_reports(measured, text, tmp_path):
    def fields(ratios):
        training = {"images": 10, "epochs": [{"seconds": 1, "loss": 1}], "replay_ratios": ratios, "disturbance": ""}
        return {"training": training}

    loaders = dict(zip(EXPERIMENTS["streamed"], (fields([measured] * 6), fields([])), strict=True))
    findings = Findings(False, environment_facts(), None, {}, timings={"streamed": Outcome(PASSED, value=loaders)})
    findings.write(tmp_path)
    (printed,) = findings.ratios().values()
    (case,) = (case for case in gather(load_results(tmp_path)) if case.trains)
    assert ratio_text(printed).startswith(text)
    reported = case.estimate("tensorized", "replay", "training")
    assert (printed.low, printed.high) == pytest.approx((reported.low, reported.high))
    assert bool(printed.noise) == bool(reported.noise)
