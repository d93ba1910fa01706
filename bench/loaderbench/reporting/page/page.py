"""The sections of a suite, put in order and rendered. Jinja escapes all text."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from loaderbench.markdown import Bullets, Table, shown_columns
from loaderbench.reporting.answers.answer import Answer, answers
from loaderbench.reporting.history import PastResults
from loaderbench.reporting.page import costs, learning
from loaderbench.reporting.page.blocks import Chart, Folded, Section, panels
from loaderbench.reporting.page.canvas import colours
from loaderbench.reporting.page.opening import answer_charts
from loaderbench.reporting.page.past import history_section
from loaderbench.reporting.page.throughput import throughput_section
from loaderbench.reporting.rows import by_experiment, every_row, gather, machine_of
from loaderbench.reporting.tables.report import goal_blocks, method, remarks, table_blocks
from loaderbench.results.folder import Results
from loaderbench.results.manifest import Manifest

SIGNATURE = '<meta name="generator" content="loaderbench">'


@dataclass(frozen=True)
class SuitePage:
    name: str  # of its folder
    manifest: Manifest
    facts: Sequence[str]
    answers: Sequence[tuple[Answer, Sequence[Chart]]]
    sections: Sequence[Section]


def suite_page(name: str, results: Results, history: Sequence[PastResults] = ()) -> SuitePage:
    comparisons = gather(results)
    palette = colours(row.loader for row in every_row(comparisons))
    trained = panels([item for item in comparisons if item.trains], palette)
    totals, *misses = goal_blocks(results.manifest.floors, comparisons) or [Table([], [])]
    missed = sum(len(block.rows) for block in misses if isinstance(block, Table))
    goals = [totals, *[Folded(f"The {missed} misses", misses)] * bool(missed)] if results.manifest.floors else []
    tables = Folded("Every figure, by experiment", table_blocks(results, comparisons))
    said = [text for items in by_experiment(comparisons).values() for text in remarks(items).items]
    notes = [Bullets(list(dict.fromkeys(said)))] if said else []
    sections = [
        costs.profile_section(trained),
        costs.rank_section(comparisons),
        learning.accuracy_section(trained, results.manifest.target_accuracy),
        learning.metric_section(comparisons, palette),
        throughput_section(comparisons, palette),
        costs.start_section(comparisons, palette),
        costs.break_even_section(comparisons, palette),
        Section("Goals", "The suite's own floors.", blocks=goals),
        history_section(results, history, palette),
        Section("Notes", "Failures, and where a loader departs from the recipe.", blocks=notes),
        Section("Tables and method", "The same as in report.md.", blocks=[tables, method(results, comparisons)]),
    ]
    found = [(answer, answer_charts(answer, palette)) for answer in answers(comparisons)]
    return SuitePage(name, results.manifest, _facts(results), found, [s for s in sections if s.charts or s.blocks])


def to_html(title: str, suites: Sequence[SuitePage]) -> str:
    """Several suites open with each one's answers, and stay folded below."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "shown_columns": shown_columns}
    return environment.get_template("page.html").render(title=title, suites=suites, signature=SIGNATURE)


def _facts(results: Results) -> list[str]:
    records = [record for record in results.records.values() if record and record.status == "ok"]
    facts = [*map(machine_of, records), *(f"commit {c[:7]}" for r in records if (c := r.environment.commit))]
    facts += sorted(record.environment.date[:10] for record in records)[-1:]
    count = len(results.records)
    return [*dict.fromkeys(facts), f"{len(records)} of " * (len(records) < count) + f"{count} run{'s' * (count > 1)}"]
