import shutil
import subprocess
import sys
from pathlib import Path

HANGING = """
import subprocess

def test_hanging():
    with subprocess.Popen(["sh", "-c", "sleep 1000; true"], stdout=subprocess.PIPE) as shell:
        try:
            shell.wait()
        finally:
            shell.stdout.read()  # ends only when the shell's own child has gone too
"""


def test_a_hanging_test_fails_and_its_processes_end(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_hanging.py").write_text(HANGING)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "timeout", "--timeout", "1"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
    assert run.returncode == 1
    assert "Timeout" in run.stdout
