"""What the manual names exists: commands, links, files and import paths."""

import pkgutil
import re
import shlex

import pytest

import loaderbench as lb
from loaderbench.cli import _parser
from tests.docs.pages import PAGES, ROOT, api_names, blocks_of

PACKAGE = ROOT / "bench/loaderbench"
RELEASED = {  # what the manual of an earlier release shows, by module under loaderbench
    "": """ArrayDataset ClusterLoader FullGraphLoader NeighborLoader PairSampler TensorizedIds TensorizedLoader
        TimeProfiler TripletSampler compare diagnose open_dataset open_graph pack""",
    ".contenders": "CONTENDERS",
    ".contenders.contender": "Contender Job",
    ".contenders.locking": "replaying_loader",
    ".models.graph": "GCN GraphSAGE",
    ".models.imagenet": "build_photo_model",
    ".own.paths": "load",
    ".parallel": "use_ranks",
    ".parallel.collectives": "from_first gathered per_rank",
    ".parallel.replica": "distribute share_buffers",
    ".results.record": "Case Curve Metric",
    ".results.recording": "save_record",
    ".training.checkpoints": "Checkpoints",
    ".training.evaluation": "evaluated",
    ".training.graphs": "Clusters FullGraph GraphTask Injection Neighbours add_pseudo_labels normalised",
    ".training.graphs.sampling": "stock_ids",
    ".training.history": "History.training",
    ".training.task": "Task",
    ".training.trainer": "Stage Trainer",
    ".training.variance_reduction": "SCSG SGD SVRG",
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize("module", RELEASED)
def test_released_import_paths_work(module):
    for name in RELEASED[module].split():
        assert pkgutil.resolve_name(f"loaderbench{module}:{name}")


def test_the_api_reference_has_every_public_name():
    shown = {name for page in PAGES for name in re.findall(r"\blb\.(\w+)", page.read_text(encoding="utf-8"))}
    assert {f"loaderbench.{name}" for name in {*lb.__all__, *shown}} <= set(api_names())


def test_commands_parse():
    commands = [
        (page, found[1])
        for page in PAGES
        for block in blocks_of(page)
        if block.language == "sh"
        for found in re.finditer(r"(?:^|&& )loaderbench (.+)", block.text.replace("\\\n", ""), re.MULTILINE)
    ]
    assert len(commands) > 10
    for page, command in commands:
        try:
            _parser().parse_args(shlex.split(command, comments=True))
        except SystemExit as stop:
            assert not stop.code, f"{page.name}: loaderbench {command}"


@each_page
def test_links_lead_somewhere(page):
    """On a git host. `mkdocs build --strict` checks those of the site, and the anchors that docstrings give."""

    def anchors(path):
        headings = re.findall(r"^#+ (.+)", prose_of(path), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings] + api_names()

    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`.*?`", "", prose_of(page))):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        assert target.exists() and target.is_relative_to(ROOT.resolve()), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_source_files_exist(page):
    for path in re.findall(r"`(\w+/[\w/]+\.(?:py|ipynb))`", prose_of(page)):
        assert (ROOT / path).exists() or (PACKAGE / path).exists(), path


def test_cited_pages_exist():
    sources = [*ROOT.glob("*.sh"), *ROOT.glob("*.toml"), *ROOT.glob("*.yml"), *ROOT.glob("notebooks/*.ipynb")]
    sources += [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.yaml")]
    cited = {
        (source.name, page) for source in sources for page in re.findall(r"docs/[\w-]+\.md", source.read_text("utf-8"))
    }
    assert cited
    assert not {(source, page) for source, page in cited if not (ROOT / page).exists()}
