import pytest

from loaderbench.diagnosis.finding import SPEED_CODES
from tests.diagnosis.trials.healthy import HEALTHY
from tests.diagnosis.trials.planted import PLANTED
from tests.diagnosis.trials.table import PATH, run, table


@pytest.mark.parametrize(("code", "how"), [(code, how) for code, ways in PLANTED.items() for how in ways])
@pytest.mark.fork
def test_a_planted_fault_is_found(code, how):
    diagnosis = run(PLANTED[code][how], code in SPEED_CODES)
    assert code in diagnosis.codes
    assert diagnosis.to_json().count('"remedy"') == len(diagnosis.findings)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_set_up_has_no_finding_and_no_check_fails(name):
    diagnosis = run(HEALTHY[name])
    assert diagnosis.findings == []
    assert [note for note in diagnosis.notes if note.startswith("Could not check")] == []


@pytest.mark.fork
def test_the_committed_table_is_what_the_code_gives():
    assert len(PLANTED) == 12 and min(map(len, PLANTED.values())) >= 3 and len(HEALTHY) >= 20
    assert PATH.read_text(encoding="utf-8") == table(), "run `python -m tests.diagnosis.trials.table`"
