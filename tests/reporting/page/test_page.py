import pytest

from loaderbench.cli import main
from loaderbench.reporting.page.page import suite_page
from loaderbench.reporting.page.throughput import _by_settings
from loaderbench.reporting.rows import gather
from tests.reporting.reading import svg_texts as texts
from tests.results.made_up import case, on_machine, record, results, save, training_suite


def test_the_charts_show_the_known_figures_and_seed_bands():
    page = suite_page("test", training_suite(accuracy_noise=0.01))
    training, alone = ([text.partition(" (")[0] for text in texts(chart.svg)] for chart in page.cards[0].charts)
    assert training[:4] == ["tensorized", "ffcv", "stock", "replay"]
    assert training[4:] == ["10,000", "2.50x", "8,000", "2.00x", "4,000", "10,000", "2.50x"]
    assert alone[3:] == ["400,000", "80x", "80,000", "16x", "5,000"]
    (accuracy,) = next(section.charts for section in page.sections if section.title == "Accuracy")
    assert list(accuracy.legend) == ["stock", "tensorized", "ffcv"] and accuracy.svg.count("fill-opacity: 0.22") == 3


def test_batch_sizes_come_from_case_names_and_from_parameters_of_one_machine():
    cases = [case(f"work {speed}, batch {n}", speed * n) for speed in range(1, 20) for n in (8, 80)]
    sized = [
        record(
            "stock", 0, f"{cpu}{n}", cases=[case("alone", n)], parameters={"batch_size": n}, environment=on_machine(cpu)
        )
        for cpu, n in (("A", 10), ("A", 20), ("B", 40))
    ]
    sweeps = _by_settings(gather(results([record("stock", cases=cases), *sized])))
    found = [sweep.figures["stock"] for sweep in sweeps if sweep.figures]
    assert found == [pytest.approx({8: 80, 80: 800}), pytest.approx({10: 10, 20: 20})]


def test_a_parent_folder_gets_one_page_and_nobody_elses_file_is_overwritten(tmp_path, capsys):
    for name, speed in (("first", 200), ("second", 300)):
        records = [record(loader, cases=[case("alone", s)]) for loader, s in (("stock", 100), ("mine", speed))]
        save(results(records), tmp_path / name)
    (tmp_path / "report.html").write_text("my own")
    assert main(["report", str(tmp_path)]) == 2 and (tmp_path / "report.html").read_text() == "my own"
    (tmp_path / "report.html").unlink()
    assert main(["report", str(tmp_path)]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text("utf-8")):
        assert "mine loads 2.00x as fast as stock" in text and "mine loads 3.00x as fast as stock" in text
    assert {"report.html", "report.md", "report.csv"} <= {path.name for path in (tmp_path / "second").iterdir()}
    assert main(["report", str(tmp_path / "first"), "--plot", str(tmp_path / "plot.svg")]) == 0
    assert texts((tmp_path / "plot.svg").read_text("utf-8"))[:3] == ["mine", "stock", "200"]


@pytest.mark.parametrize("status", ["failed", "unavailable"])
def test_a_suite_with_no_result_still_gets_its_page(tmp_path, status):
    save(results([record("stock", status=status, message="Install it.")]), tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "No loader was measured" in page and "Install it." in page
