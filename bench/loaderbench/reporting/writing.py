"""`loaderbench report`: the files of one folder of results, or of every folder in it."""

from collections.abc import Sequence
from pathlib import Path

from loaderbench.markdown import Bullets, to_terminal
from loaderbench.reporting.answers.answer import answers
from loaderbench.reporting.history import find_history, folders_beside, in_folders
from loaderbench.reporting.page.opening import headline_svg
from loaderbench.reporting.page.page import SIGNATURE, Neighbour, SuitePage, suite_page, to_html
from loaderbench.reporting.rows import gather
from loaderbench.reporting.tables.report import report_blocks, report_files
from loaderbench.results.folder import MANIFEST, Results, load_results
from loaderbench.results.storage import write_text

PAGE = "report.html"


def write_reports(folder: Path, history: Sequence[Path] = (), plot: Path | None = None) -> str:
    """Write the Markdown, the CSV and the page, and return the text for a terminal."""
    earlier = [each for other in history for each in _earlier_folders(other)]
    inner = [] if _holds_results(folder) else sorted(filter(_holds_results, folder.glob("[!.]*/")))
    if plot and (inner or plot.suffix.lower() != ".svg"):
        raise ValueError(f"--plot {plot} needs the folder of one suite, and a file name that ends in .svg.")
    for each in (folder, *inner):
        _refuse_foreign(each / PAGE)
    if not inner:
        text = _write_suite(folder, earlier)[0]
        if plot:
            write_text(headline_svg(load_results(folder)), plot)
        return text
    written = [_write_suite(each, earlier, with_neighbours=True) for each in inner]
    pages = [page for _, page, _ in written]
    beside = {each.name: each for *_, neighbours in written for each in neighbours}
    write_text(to_html(folder.resolve().name, pages, list(beside.values())), folder / PAGE)
    lines = [f"{page.name}, {card.answer.subject}: {card.answer.headline}." for page in pages for card in page.cards]
    return to_terminal([Bullets(lines)])


def _write_suite(
    folder: Path, earlier: Sequence[Path], with_neighbours: bool = False
) -> tuple[str, SuitePage, list[Neighbour]]:
    """`with_neighbours`: the folders beside it get their pages too."""
    results = load_results(folder)
    for name, text in report_files(results).items():
        write_text(text, folder / name)
    page = suite_page(folder.resolve().name, results, find_history(folder, results, earlier))
    beside = [
        _neighbour(other, found, with_neighbours)
        for other, found in in_folders(folders_beside(folder), page.training_suites)
    ]
    write_text(to_html(results.manifest.title, [page], beside), folder / PAGE)
    return to_terminal(report_blocks(results, brief=True)), page, beside


def _neighbour(folder: Path, results: Results, gets_page: bool) -> Neighbour:
    comparisons = gather(results)
    machines = list(dict.fromkeys(item.machine for item in comparisons if item.machine))
    has_page = gets_page or (folder / PAGE).exists()
    return Neighbour(folder.name, results.manifest, answers(comparisons), machines, has_page)


def _holds_results(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or any(folder.glob("records/[!.]*.json"))


def _earlier_folders(folder: Path) -> list[Path]:
    found = [path.parent for pattern in ("", "*/", "*/*/") for path in sorted(folder.glob(pattern + MANIFEST))]
    if not found:
        raise FileNotFoundError(f"--history {folder} holds no results. Give a folder that `loaderbench run` wrote.")
    return found


def _refuse_foreign(page: Path) -> None:
    if page.exists() and SIGNATURE.encode() not in page.read_bytes():
        raise ValueError(f"{page} would be overwritten, and loaderbench did not write it. Move it away.")
