import subprocess
import sys

import pytest
from PIL import Image

import loaderbench as lb
from loaderbench.cli import main
from tests.results.made_up import save, training_suite


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_help_report_and_check_never_import_torch(tmp_path):
    folder = str(save(training_suite(), tmp_path))
    for arguments in (["--help"], ["run", "--help"], ["report", folder], ["check", folder]):
        code = f"import sys; sys.modules['torch'] = None; from loaderbench.cli import main; sys.exit(main({arguments}))"
        result = python(code)
        assert result.returncode == 0 and result.stdout, result.stderr


def test_a_bare_install_is_told_which_extra_it_needs():
    result = python(
        "import sys; sys.modules['psutil'] = None; from loaderbench.cli import main; sys.exit(main(['run']))"
    )
    assert result.returncode == 2 and 'pip install ".[bench]"' in result.stderr and "Traceback" not in result.stderr


def test_check_exits_with_1_on_a_regression_and_2_without_records(tmp_path, capsys):
    good = str(save(training_suite(), tmp_path / "good"))
    slow = str(save(training_suite(slower={"tensorized": 2}), tmp_path / "slow"))
    assert main(["check", good, "--baseline", good]) == 0
    assert main(["check", slow, "--baseline", good]) == 1
    assert "40x stock, was 80x (-50%)" in capsys.readouterr().out
    assert main(["check", good, "--baseline", str(tmp_path / "absent")]) == 2
    assert "absent holds no records" in capsys.readouterr().err


@pytest.fixture
def photos(tmp_path):
    for name in ("red", "blue"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (64, 32), name).save(tmp_path / "photos" / name / "one.jpg")
    return tmp_path / "photos"


def test_pack_passes_its_options_on(photos, tmp_path, capsys):
    (photos / "red" / "empty.jpg").touch()
    command = ["pack", str(photos), str(tmp_path / "photos.lbp"), "--workers", "1"]
    assert main(command) == 2 and "empty.jpg" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="empty.jpg"):
        assert main([*command, "--skip-bad", "--max-side", "32", "--quality", "80"]) == 0
    (photos / "red" / "empty.jpg").unlink()
    assert "1 skipped" in capsys.readouterr().out
    assert lb.open_dataset(tmp_path / "photos.lbp")[0][0].size == (32, 16)
    assert main(command) == 2 and "--overwrite" in capsys.readouterr().err
    assert main([*command, "--raw", "--overwrite"]) == 0
    assert lb.open_dataset(tmp_path / "photos.lbp")[0][0].size == (64, 32)
