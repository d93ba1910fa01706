"""The sections of a suite, put in order and rendered. Jinja escapes all text."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from jinja2 import Environment, PackageLoader, StrictUndefined

from loaderbench.markdown import EMPTY, Block, Bullets, shown_columns
from loaderbench.reporting.answers.answer import Answer
from loaderbench.reporting.history import PastResults
from loaderbench.reporting.page import costs, layout, learning
from loaderbench.reporting.page.blocks import Chart, Folded, Section, panels
from loaderbench.reporting.page.canvas import colours
from loaderbench.reporting.page.opening import answer_charts
from loaderbench.reporting.page.past import history_section
from loaderbench.reporting.page.throughput import throughput_section
from loaderbench.reporting.rows import CaseRows, by_experiment, every_row, gather, machine_of
from loaderbench.reporting.tables import caveats, cells, goals, report
from loaderbench.reporting.terms import Glossary, as_bullets
from loaderbench.results.folder import Results
from loaderbench.results.manifest import Floor, Manifest

SIGNATURE = '<meta name="generator" content="loaderbench">'
MOST_UNFOLDED = 8  # rows that fall short of a goal


@dataclass(frozen=True)
class Card:
    answer: Answer
    charts: Sequence[Chart]
    headline_terms: Mapping[str, str]  # those that are first met there
    other_terms: Mapping[str, str]


@dataclass(frozen=True)
class SuitePage:
    name: str  # of its folder
    manifest: Manifest
    facts: Sequence[str]
    cards: Sequence[Card]
    sections: Sequence[Section]
    way_to_training: str
    training_suites: Sequence[str]


@dataclass(frozen=True)
class Neighbour:
    """A suite in the next folder."""

    name: str  # of that folder
    manifest: Manifest
    answers: Sequence[Answer]
    machines: Sequence[str]
    has_page: bool


def suite_page(name: str, results: Results, history: Sequence[PastResults] = ()) -> SuitePage:
    manifest, comparisons = results.manifest, gather(results)
    palette = colours(row.loader for row in every_row(comparisons))
    glossary, cards = Glossary(comparisons), []
    for answer in caveats.opening_answers(manifest, comparisons):
        charts = answer_charts(answer, palette)
        first = glossary.first_met(answer.subject, answer.headline)
        others = glossary.first_met(manifest.description, answer.figures, answer.points, _shown(charts))
        cards.append(Card(answer, charts, first, others))
    sections = [
        replace(each, terms=glossary.first_met(each.title, each.intro, _shown([*each.charts, *each.blocks])))
        for each in _sections(results, comparisons, history, palette)
        if each.charts or each.blocks
    ]
    if glossary.given:
        terms = as_bullets(dict(sorted(glossary.given.items(), key=lambda term: term[0].lower())))
        sections.append(Section("Terms", "All that this page defines.", blocks=[terms]))
    way, suites = caveats.way_to_training(manifest, comparisons), caveats.training_suites(manifest, comparisons)
    return SuitePage(name, manifest, _facts(results), cards, sections, way, suites)


def _sections(
    results: Results, comparisons: Sequence[CaseRows], history: Sequence[PastResults], palette: Mapping[str, str]
) -> list[Section]:
    trained = panels([item for item in comparisons if item.trains], palette)
    tables = Folded("Every figure, by experiment", report.table_blocks(results, comparisons))
    said = [text for items in by_experiment(comparisons).values() for text in report.remarks(items).items]
    notes = [Bullets(list(dict.fromkeys(said)))] if said else []
    summary = report.summary_blocks(comparisons)[1:] if len(comparisons) > report.SCREENFUL else []
    return [
        Section("Summary", "Ratios of speed alone over all cases, with 95% intervals.", blocks=summary),
        Section("Goals", goals.LEGEND, blocks=_goal_blocks(results.manifest.floors, comparisons)),
        costs.profile_section(trained),
        costs.rank_section(comparisons),
        learning.accuracy_section(trained, report.accuracy_targets(results, comparisons)),
        learning.metric_section(comparisons, palette),
        throughput_section(comparisons, palette),
        costs.start_section(comparisons, palette),
        costs.break_even_section(comparisons, palette),
        history_section(results, history, palette),
        Section("Notes", "Failures, disturbances, and where a loader departs from the recipe.", blocks=notes),
        Section("Tables and method", "The same as in report.md.", blocks=[tables, report.method(results, comparisons)]),
    ]


def _goal_blocks(floors: Sequence[Floor], comparisons: Sequence[CaseRows]) -> list[Block | Folded]:
    if not floors:
        return []
    short = goals.shortfall_table(goals.shortfalls(floors, comparisons))
    folded = Folded(f"The {len(short.rows)} rows that are not shown to meet their goal", [short])
    return [goals.goal_table(floors, comparisons), folded if len(short.rows) > MOST_UNFOLDED else short]


def _shown(parts: Sequence[Block | Folded | Chart]) -> Iterator[object]:
    """Their texts and blocks."""
    for part in parts:
        if isinstance(part, Chart):
            yield from (part.title, part.subtitle, part.legend, part.note, part.level)
            yield from map(html.unescape, re.findall(r">([^<]+)</text>", part.svg))
        else:
            yield [part.summary, part.blocks] if isinstance(part, Folded) else part


def to_html(title: str, suites: Sequence[SuitePage], beside: Sequence[Neighbour] = ()) -> str:
    """Several suites open with each one's answers, and stay folded below. `beside` are suites that a page may quote."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "shown_columns": shown_columns}
    environment.filters |= {"room": layout.room, "tone": layout.tone, "parts": layout.figure_and_interval}
    terms = {term: text for suite in suites for card in suite.cards for term, text in card.headline_terms.items()}
    context = {"title": title, "suites": suites, "beside": beside, "terms": terms}
    environment.globals |= {"SIGNATURE": SIGNATURE, "ROOMS": layout.ROOMS, "EMPTY": EMPTY}
    return environment.get_template("page.html").render(context)


def _facts(results: Results) -> list[str]:
    records = [record for record in results.records.values() if record and record.status == "ok"]
    facts = list(map(machine_of, records))
    environments = [record.environment for record in records]
    facts += [f"commit {each.commit[:7]}{', modified' * each.modified}" for each in environments if each.commit]
    facts += sorted(record.environment.date[:10] for record in records)[-1:]
    count = len(results.records)
    return [*dict.fromkeys(facts), f"{len(records)} of " * (len(records) < count) + cells.counted(count, "run")]
