import subprocess

import pytest

from loaderbench.reporting.history import find_history
from loaderbench.reporting.page.past import history_section
from loaderbench.reporting.writing import write_reports
from loaderbench.results.folder import load_results, record_path
from loaderbench.results.storage import write_json
from tests.results.made_up import case, on_machine, record, results, save


def made(day, speed=500, cpu="Test CPU"):
    environment = on_machine(cpu, commit=str(day) * 40, day=day)
    speeds = {"stock": 100, "tensorized": speed}
    return results([record(name, cases=[case("alone", s)], environment=environment) for name, s in speeds.items()])


def commit(root):
    git = ["git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "results"]):
        subprocess.run([*git, *command], check=True)


def test_every_source_is_found_once_and_another_machine_joins_no_line(tmp_path):
    root = tmp_path / "repository"
    folder = root / "results" / "now"
    for day, speed in ((1, 200), (2, 300), (7, 700)):
        save(made(day, speed), folder)
        commit(root)
    save(made(3, 90_000, cpu="Other CPU"), folder.with_name("beside"))
    save(made(2, 300), folder.with_name("copy"))
    kept = save(made(4), tmp_path / "archive" / "monday")
    for index, (slot, item) in enumerate(made(5).records.items()):
        write_json(item, record_path(folder / "replaced" / f"key{index}", slot))
    (save(made(6), folder.with_name("damaged")) / "records" / "lenet.stock.0.json").write_text("{")

    present = load_results(folder)
    history = find_history(folder, present, [kept])
    assert [(each.commit[0], each.source, len(each.records)) for each in history] == [
        ("1", "git history", 2),
        ("2", "folder copy", 2),
        ("3", "folder beside", 2),
        ("4", "folder monday", 2),
        ("5", "replaced records", 2),
        ("7", "this folder", 2),
    ]
    section = history_section(present, history, {"stock": "#000000", "tensorized": "#0000ff"})
    (chart,), (table,) = section.charts, section.blocks
    assert [day for day in "1234567" if day * 7 in chart.svg and day in "13"] == ["1"]
    rows = {row[1][0]: row for row in table.rows}
    assert "2.00x as fast" in rows["1"][4] and "cpu is Test CPU, was Other CPU" in rows["3"][5]

    write_reports(folder, [tmp_path / "archive"])
    assert "folder monday" in (folder / "report.html").read_text("utf-8")
    with pytest.raises(FileNotFoundError, match="holds no results"):
        write_reports(folder, [tmp_path / "absent"])
