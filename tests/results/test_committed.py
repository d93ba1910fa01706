"""The records under results/."""

import re
from pathlib import Path

import pytest

from loaderbench.reporting.page.opening import headline_svg
from loaderbench.reporting.rules.check import check
from loaderbench.reporting.tables.report import report_files
from loaderbench.results.folder import MANIFEST, load_results
from tests.results.made_up import edited, with_epochs

RESULTS = Path(__file__).parents[2] / "results"
FOLDERS = sorted(path.parent for path in RESULTS.rglob(MANIFEST))
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def failures(*arguments):
    return [f"{finding.subject}: {finding.message}" for finding in check(*arguments) if finding.verdict == "fail"]


def test_the_cifar10_suite_is_committed_with_every_loader():
    records = load_results(RESULTS / "cifar10").records.values()
    assert {record.slot.loader for record in records if record.status == "ok"} >= {"stock", "tensorized", "ffcv"}
    assert {record.slot.experiment for record in records} == {"lenet", "resnet-small"}


@each_folder
def test_records_meet_the_rules(folder):
    results = load_results(folder)
    assert failures(results) == [] and failures(results, results) == []


@each_folder
def test_tables_are_those_of_the_records(folder):
    for name, text in report_files(load_results(folder)).items():
        assert (folder / name).read_text(encoding="utf-8") == text, f"run `loaderbench report {folder}`"


def test_the_readmes_plot_shows_the_figures_of_the_records():
    """Only its text is compared, since the drawing changes with matplotlib."""
    stored, fresh = (RESULTS / "headline.svg").read_text("utf-8"), headline_svg(load_results(RESULTS / "cifar10"))
    labels, expected = (re.findall(r">([^<]+)</text>", svg) for svg in (stored, fresh))
    assert labels == expected != [], "run `loaderbench report results/cifar10 --plot results/headline.svg`"


def test_the_readmes_tables_quote_the_reports_that_they_name():
    section = (RESULTS.parent / "README.md").read_text("utf-8").split("\n## Results\n")[1].split("\n## ")[0]
    tables = re.findall(r"\[report\]\((.+?)\).*?-:\|\n(.+?)(?:\n\n|\Z)", section, re.DOTALL)
    assert len(tables) == section.count("[report]") > 0
    figure = r"[-+]?\d[\d,]*(?:\.\d+)?[x%]?(?: points)?(?: \([^()]+ to [^()]+\))?"
    for report, rows in tables:
        quoted = {match[1] for match in re.finditer(rf"\| ({figure})(?: s)?(?= \|)", rows.replace("**", ""))}
        text = (RESULTS.parent / report).read_text("utf-8")
        assert quoted and [each for each in quoted if not re.search(rf" {re.escape(each)}[ ,]", text)] == [], report


@each_folder
def test_every_record_belongs_to_the_suite_and_names_no_local_path(folder):
    paths = list((folder / "records").iterdir())
    assert {path.stem for path in paths} == set(map(str, load_results(folder).records))
    assert [path.name for path in paths if re.search(r"""["' (]/\w+/""", path.read_text(encoding="utf-8"))] == []


def test_a_slowdown_planted_in_real_records_is_caught():
    def slower(record):
        seconds = [[3 * value for value in case.epoch_seconds] for case in record.cases]
        return {
            "cases": [c.model_copy(update={"epoch_seconds": s}) for c, s in zip(record.cases, seconds, strict=True)]
        }

    real = load_results(RESULTS / "cifar10")
    found = failures(edited(real, "tensorized", slower), real)
    assert any(text.startswith("lenet, tensorized, speed alone") for text in found)


def test_an_accuracy_loss_planted_in_real_records_is_caught():
    def worse(record):
        return with_epochs(record, lambda epoch: {"val_accuracy": epoch.val_accuracy - 0.1})

    real = load_results(RESULTS / "cifar10")
    found = failures(edited(real, "tensorized", worse), real)
    assert any(text.startswith("lenet, tensorized, validation accuracy") for text in found)
