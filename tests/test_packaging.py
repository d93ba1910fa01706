import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not importlib.util.find_spec("hatchling"), reason="needs hatchling")
def test_the_wheel_finds_its_own_notebooks_and_suites(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    code = (
        "from loaderbench.suites.plan import make_plan; from loaderbench.suites.suite import find_suite;"
        "print(make_plan(find_suite('quick')).runs[0].notebook)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert Path(found.strip()) == (site / "loaderbench" / "notebooks" / "compare_loaders.ipynb").resolve()
    assert (site / "loaderbench" / "py.typed").is_file()
    assert not any("image/png" in path.read_text() for path in (site / "loaderbench" / "notebooks").iterdir())
