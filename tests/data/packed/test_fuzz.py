import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect and RLIMIT_AS")
def test_damage_behind_sound_checksums_gives_pixels_or_a_named_error():
    command = [sys.executable, "-X", "faulthandler", "-m", "tests.data.packed.fuzz", "0", "3000"]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    outcomes = json.loads(child.stdout)
    for damage in ("frame", "huffman", "code lengths", "entropy", "checkpoints", "size", "record", "sample"):
        assert min(outcomes[f"{damage}: read"], outcomes[f"{damage}: refused"]) > 10
