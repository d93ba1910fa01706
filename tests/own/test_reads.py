import subprocess
import sys

PROGRAM = """
import sys
from loaderbench.own.reads import Reads
reads = Reads()
open(sys.argv[1] + "/settings.json").read()
open(sys.argv[1] + "/log.txt", "a").write("again")
open(sys.argv[1] + "/log.txt").read()
print(reads.digest([]))
"""


def test_a_file_that_is_read_counts_and_one_that_is_written_does_not(tmp_path):
    digests = []
    for text in ("1", "1", "2"):
        (tmp_path / "settings.json").write_text(text)
        digests.append(subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path]))
    assert digests[0] == digests[1] != digests[2]
