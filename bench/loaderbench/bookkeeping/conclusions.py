"""What a notebook says of its speeds at its end, by the estimator that the reports use."""

from collections.abc import Sequence

from loaderbench.reporting.answers.ranking import NEAR_REPLAY
from loaderbench.reporting.estimate import Estimate, estimate_of, too_noisy
from loaderbench.reporting.readings import case_reading
from loaderbench.reporting.rows import CaseRows, gather
from loaderbench.results.folder import loose_results
from loaderbench.results.manifest import REPLAY
from loaderbench.results.record import Case, Record
from loaderbench.training.figures import show_bars

MOST_BARS = 40


def training_speed(record: Record) -> Estimate | None:
    """Images a second, as a report of this one run would give them."""
    return _rows(record).rows[record.slot.loader].estimate("training")


def show_speeds(record: Record) -> None:
    """A loader's speed alone and in training, and what held training back."""
    loader, comparison = record.slot.loader, _rows(record)
    sentences = []
    for measure, where in (("alone", "alone"), ("training", "in training")):
        if speed := comparison.rows[loader].estimate(measure):
            sentences.append(_claim(speed, f"The {loader} loader gives {_speed(speed)} {where}."))
    if record.training and record.training.replay_ratios and (ratio := comparison.estimate(loader, REPLAY, "training")):
        sentences.append(_claim(ratio, _limit(ratio)))
    if record.training and record.training.straggler is not None and not record.training.epochs_disturbance:
        sentences.append(f"Rank {record.training.straggler} is the straggler: it waited least for the others.")
    print(*dict.fromkeys(sentences), sep="\n")


def show_cases(loader: str, cases: Sequence[Case], unit: str) -> None:
    """The cases' notes, and a bar for each of the slowest."""
    readings = {case.name: case_reading(case, "alone") for case in cases if case.status == "ok"}
    timed = {name: estimate_of({0: reading}) for name, reading in readings.items() if reading}
    speeds = {name: speed.value for name, speed in timed.items() if not speed.noise}
    for message in dict.fromkeys(note for case in cases for note in (case.message, *case.notes) if note):
        print(message)
    print(f"The {loader} loader can do {len(timed)} of the {len(cases)} cases.")
    if causes := [speed.noise for speed in timed.values() if speed.noise]:
        print(f"The speed of {len(causes)} is left out. {too_noisy(causes[0])}")
    for case in cases:
        if case.cold_start_seconds and case.warm_start_seconds:
            starts = f"{case.cold_start_seconds:.2f} s to a cold start, {case.warm_start_seconds:.2f} s to a warm one."
            print(f"{case.name}: {too_noisy(case.start_disturbance) if case.start_disturbance else starts}")
    if slowest := sorted(speeds, key=speeds.__getitem__)[:MOST_BARS]:
        print(f"Its slowest is {slowest[0]!r}, at {_speed(timed[slowest[0]], unit)}.")
        show_bars({name: speeds[name] for name in slowest}, f"{unit} a second, slowest cases first", log=True)


def _rows(record: Record) -> CaseRows:
    return gather(loose_results(record.notebook, [record]))[0]


def _claim(estimate: Estimate, sentence: str) -> str:
    return too_noisy(estimate.noise) if estimate.noise else sentence


def _speed(speed: Estimate, unit: str = "images") -> str:
    return f"{speed.value:,.0f} {unit} a second (95% interval: {speed.low:,.0f} to {speed.high:,.0f})"


def _limit(ratio: Estimate) -> str:
    limit = "It is too close to tell which is the limit"
    if ratio.above(NEAR_REPLAY):
        limit = "The model is the limit"
    elif ratio.below(NEAR_REPLAY):
        limit = "The loader holds training back"
    return f"{limit}: it runs at {ratio.value:.0%} of the speed of replay ({ratio.low:.0%} to {ratio.high:.0%})."
