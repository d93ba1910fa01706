import pytest

from loaderbench.publishing.inlining import Import, Inliner, import_lines


@pytest.fixture
def package(tmp_path):
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours" / "base.py").write_text(
        "import math\nimport os\n\nLOW, HIGH = 2, 3  # both\n\ndef root(x):\n    return math.sqrt(x) * LOW\n"
    )
    (tmp_path / "ours" / "top.py").write_text(
        "from functools import cache\nfrom ours.base import HIGH, root\n\ndef unused(): ...\n\n"
        "@cache\ndef answer(n: int):\n    unused = 0\n    return root(n) + HIGH + unused if n < 10 else answer(9)\n"
        f"\ndef long():\n{'    pass' + chr(10) * 200}    pass\n"
    )
    return tmp_path / "ours"


def test_a_helper_runs_alone_with_just_what_it_refers_to(package):
    inliner, names = Inliner(package=package), {}
    code = "\n".join(inliner.require(Import("ours.top", "answer")))
    assert import_lines(inliner.imports) == "import math\nfrom functools import cache"
    exec(f"{import_lines(inliner.imports)}\n{code}", names)
    assert names["answer"](100) == 9 and "unused" not in names and code.count("# both") == 1
    assert inliner.require(Import("ours.base", "root")) == []


@pytest.mark.parametrize(
    ("taken", "wanted", "message"),
    [
        (["LOW"], Import("ours.top", "answer"), "LOW means one thing in ours.base and another in the notebook"),
        ([], Import("ours", alias="lb"), "lb cannot be inlined"),
        ([], Import("ours.top", "absent"), "defines no absent"),
        ([], Import("ours.top", "long"), "pass 150 lines"),
    ],
)
def test_what_cannot_be_inlined_is_named(package, taken, wanted, message):
    with pytest.raises(ValueError, match=message):
        Inliner(taken, package).require(wanted)
