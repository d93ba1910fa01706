"""The report of a folder: a pure function of its records."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from loaderbench.markdown import Block, Bullets, Heading, to_markdown
from loaderbench.reporting.rows import TIMED, CaseRows, Row, by_experiment, every_row, gather, machine_of
from loaderbench.reporting.tables import break_even, cells, goals, kept, loaders, metrics, starts, sweeps
from loaderbench.reporting.tables.caveats import opening_answers, way_to_training
from loaderbench.reporting.tables.sheet import metrics_csv, to_csv
from loaderbench.reporting.terms import Glossary, as_bullets
from loaderbench.results.folder import Results
from loaderbench.results.manifest import Floor
from loaderbench.results.record import Record

SCREENFUL = 24  # cases; a longer table is left to the files


def report_files(results: Results) -> dict[str, str]:
    comparisons = gather(results)
    files = {
        "report.md": to_markdown(report_blocks(results)),
        "report.csv": to_csv(comparisons, accuracy_targets(results, comparisons)),
    }
    return files | ({"report-metrics.csv": text} if (text := metrics_csv(comparisons)) else {})


def report_blocks(results: Results, brief: bool = False) -> list[Block]:
    manifest, comparisons = results.manifest, gather(results)
    opening: list[Block] = [Heading(manifest.title, 1), manifest.description, Heading("Answer")]
    for answer in opening_answers(manifest, comparisons):
        opening += [f"{answer.subject}: {answer.headline}.", Bullets(answer.points)]
    opening.append(way_to_training(manifest, comparisons))
    tables, judged = table_blocks(results, comparisons, brief), goal_blocks(manifest.floors, comparisons, brief)
    judged = [Heading("Goals"), *judged] if judged else []
    rest = [*summary_blocks(comparisons), *judged, *tables] if len(comparisons) > SCREENFUL else [*tables, *judged]
    rest += [Heading("Method"), method(results, comparisons)]
    terms = Glossary(comparisons).first_met(opening, [] if brief else rest)
    opening += [Heading("Terms"), as_bullets(terms)] if terms else []
    return [*opening, *rest]


def summary_blocks(comparisons: Sequence[CaseRows]) -> list[Block]:
    table = loaders.ratio_summary([item for item in comparisons if not item.trains])
    return [Heading("Summary"), table] if table.rows else []


def table_blocks(results: Results, comparisons: Sequence[CaseRows], brief: bool = False) -> list[Block]:
    """Every figure, experiment by experiment."""
    targets = accuracy_targets(results, comparisons)
    short = [each for each in goals.shortfalls(results.manifest.floors, comparisons) if each.is_warned_of]
    verdicts = {each.outcome.name: each.mark for each in reversed(short)}
    blocks: list[Block] = []
    for experiment, items in by_experiment(comparisons).items():
        blocks += [Heading(experiment), _parameters(r for row in every_row(items) for r in row.records.values())]
        for item in items:
            blocks += loaders.training_blocks(item, targets[experiment], comparisons) if item.trains else []
        blocks.append(starts.start_table(items))
        if brief and len(comparisons) > SCREENFUL:
            blocks.append(f"report.md has the table of {cells.counted(len(items), 'case')}.")
        else:
            blocks += loaders.loading_blocks([item for item in items if _only_timed(item)], verdicts, comparisons)
            blocks += sweeps.sweep_blocks(items)
        blocks += [kept.epoch_table(items), kept.training_table(items), loaders.gil_table(items)]
        blocks += [break_even.break_even_table(items, comparisons), *metrics.metric_blocks(items), remarks(items)]
    return blocks


def method(results: Results, comparisons: Sequence[CaseRows]) -> Bullets:
    units = " or ".join(dict.fromkeys(row.unit for row in every_row(comparisons) if row.trainings or row.cases))
    legends = [cells.SPEED_LEGEND.format(unit=units)] if units else []
    legends += [metrics.METRIC_LEGEND] if metrics.metric_blocks(comparisons) else []
    legends += [loaders.TRAINING_LEGEND] if any(item.trains for item in comparisons) else []
    legends += (
        [loaders.LOADING_LEGEND]
        if any(row.cases for row in every_row([c for c in comparisons if not c.trains]))
        else []
    )
    legends += [kept.LEGEND] if any(row.kept for row in every_row(comparisons)) else []
    legends += [break_even.LEGEND] if break_even.break_even_table(comparisons, comparisons).rows else []
    legends += [goals.LEGEND] if results.manifest.floors else []
    return Bullets([*legends, *dict.fromkeys(_setup(record) for record in results.records.values() if record)])


def _only_timed(comparison: CaseRows) -> bool:
    """Whether it belongs in the table of loaders alone, which also lists the cases that no loader completed."""
    rows = comparison.rows.values()
    return not comparison.trains and (any(row.cases for row in rows) or not any(row.records for row in rows))


def accuracy_targets(results: Results, comparisons: Sequence[CaseRows]) -> dict[str, float | None]:
    stated = results.manifest.target_accuracy
    return {c.experiment: stated.get(c.experiment) or loaders.common_accuracy(c) for c in comparisons if c.trains}


def goal_blocks(floors: Sequence[Floor], comparisons: Sequence[CaseRows], brief: bool = False) -> list[Block]:
    short = goals.shortfalls(floors, comparisons)
    shown = short[:SCREENFUL] if brief else short
    rest = f"report.md has all {len(short)} such rows." if len(shown) < len(short) else ""
    return [goals.goal_table(floors, comparisons), goals.shortfall_table(shown), rest] if floors else []


def _parameters(records: Iterable[Record]) -> str:
    """Those that all of an experiment's runs share."""
    first, *others = [record.parameters for record in records] or [{}]
    shared = [
        f"{name} = {value}"
        for name, value in first.items()
        if name not in ("loader", "seed") and value is not None and all(other.get(name) == value for other in others)
    ]
    return f"Parameters: {', '.join(shared)}." if shared else ""


def remarks(comparisons: Sequence[CaseRows]) -> Bullets:
    """Failures, disturbances, fixes and notes, each once however many cases it concerns."""
    cases = defaultdict(list)
    for row in every_row(comparisons):
        absence = [f"unavailable: {row.unavailable}"] if row.status == "unavailable" else []
        for text in (*row.failures, *absence, *_disturbances(row), *row.notes):
            cases[row.loader, text].append(row.case)
    items = []
    for (loader, text), names in cases.items():
        listed = "; ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
        items.append(f"{loader}: {text}" if len(names) == len(comparisons) else f"{loader} ({listed}): {text}")
    return Bullets(items)


def _disturbances(row: Row) -> list[str]:
    causes = [each.disturbance for measure in TIMED for each in row.readings(measure).values()]
    causes += [record.metrics_disturbance for record in row.records.values()]
    found = dict.fromkeys(cause.removeprefix(f"with {row.loader}, ") for cause in causes if cause)
    return [f"a timing was disturbed: {cause}." for cause in found]


def _setup(record: Record) -> str:
    environment, hardware = record.environment, record.environment.hardware
    versions = ", ".join(f"{name} {version}" for name, version in environment.packages.items())
    commit = f" Commit {environment.commit[:10]}{', modified' * environment.modified}." if environment.commit else ""
    return f"{machine_of(record)}, {hardware.memory_gib} GiB. {versions}.{commit}"
