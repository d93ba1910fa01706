"""Records gathered over seeds into rows: one loader on one case. Tables and rules read only these."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median

from loaderbench.reporting import readings
from loaderbench.reporting.equivalence import Equivalence, equivalence_of
from loaderbench.reporting.estimate import Estimate, Reading, Readings, estimate_of, ratio_of, undisturbed
from loaderbench.reporting.statistics import Accuracy
from loaderbench.results.folder import Results
from loaderbench.results.manifest import (
    ACCURACY_MARGIN,
    BOUNDS,
    OURS,
    OWN_FIGURES,
    PEERS,
    REPLAY,
    SPEEDS,
    STOCK,
    Measure,
)
from loaderbench.results.record import KEEPS_CHECKPOINTS, KEEPS_PIXELS, Case, Record, Training

DEFAULT_CASE = Case.model_fields["name"].default
TIMED = (*SPEEDS, *readings.DURATIONS)
LOOP_BUCKETS = ("data", "transfer", "step", "other ranks")


@dataclass
class Row:
    experiment: str
    case: str
    loader: str
    records: dict[int, Record] = field(default_factory=dict)  # these three by seed, of the runs that succeeded
    cases: dict[int, Case] = field(default_factory=dict)
    trainings: dict[int, Training] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    unavailable: str | None = None
    training_speeds: Readings = field(default_factory=dict)  # they depend on the case's other rows
    scale_noise: str = ""  # why those speeds are known only as ratios to each other

    @property
    def name(self) -> str:
        return ", ".join(
            [self.experiment, *[self.case] * (self.case not in (DEFAULT_CASE, self.experiment)), self.loader]
        )

    @property
    def record(self) -> Record:
        """For what all of the row's records share. The row must have one."""
        return next(iter(self.records.values()))

    @property
    def unit(self) -> str:
        return self.record.unit

    @property
    def status(self) -> str:
        return "failed" if self.failures else "ok" if self.records else "unavailable"

    @property
    def notes(self) -> list[str]:
        parts: list[Record | Case] = [*self.records.values(), *self.cases.values()]
        return list(dict.fromkeys(note for part in parts for note in part.notes))

    @property
    def tags(self) -> list[str]:
        return sorted({tag for case in self.cases.values() for tag in case.tags})

    @property
    def kept(self) -> list[str]:
        """What later epochs gain from."""
        return [tag.removeprefix("keeps ") for tag in (KEEPS_PIXELS, KEEPS_CHECKPOINTS) if tag in self.tags]

    def workers(self, measure: str) -> list[int]:
        """The counts that the rounds chose."""
        return sorted({part.workers for part in self._rounds(measure) if part.workers is not None})

    def sweep(self, measure: str) -> dict[int, float]:
        """The median over the rounds at each worker count: of speed alone, or of the ratio to replay in training."""
        sweeps = [part.sweep for part in self._rounds(measure)]
        return {n: median(each[n] for each in sweeps if n in each) for n in sorted(set().union(*sweeps))}

    def _rounds(self, measure: str) -> Iterable[Case | Training]:
        return self.cases.values() if measure == "alone" else self.trainings.values()

    @property
    def replay_ratios(self) -> list[float]:
        return [ratio for training in self.trainings.values() for ratio in training.replay_ratios]

    def readings(self, measure: str) -> Readings:
        """Of a timed measure, by round. A disturbance names this loader."""
        if measure == "training":
            return self.training_speeds
        if measure == "whole_run":
            return self._named({n: readings.whole_run_reading(t, self.cases.get(n)) for n, t in self.trainings.items()})
        found = {seed: each for seed, case in self.cases.items() if (each := readings.case_reading(case, measure))}
        return self._named(readings.with_odd_rounds_marked(found) if measure == "alone" else found)

    @property
    def over_replay(self) -> Readings:
        """From adjacent blocks of steps."""
        return self._named({seed: readings.blocks_reading(training) for seed, training in self.trainings.items()})

    @property
    def over_uncached(self) -> Readings:
        """The first epoch's speed, from adjacent epochs."""
        return self._named({seed: readings.first_over_uncached(case) for seed, case in self.cases.items()})

    @property
    def epoch_speeds(self) -> Readings:
        return self._named({seed: readings.epochs_reading(training) for seed, training in self.trainings.items()})

    def _named(self, found: Mapping[int, Reading | None]) -> Readings:
        return {
            seed: replace(reading, disturbance=reading.disturbance and f"with {self.loader}, {reading.disturbance}")
            for seed, reading in found.items()
            if reading
        }

    def estimate(self, measure: str) -> Estimate | None:
        """The row's figure. Sizes are counted, so they have no interval."""
        if measure in TIMED and (found := self.readings(measure)):
            figure = estimate_of(found)
            return replace(figure, noise=figure.noise or self.scale_noise) if measure == "training" else figure
        if measure in SPEEDS:
            return None
        values = [getattr(case, measure) for case in self.cases.values()]
        if measure == "peak_memory_bytes":
            values += [training.peak_memory_bytes for training in self.trainings.values()]
        values = [value for value in values if value is not None]
        return Estimate((max if measure == "peak_memory_bytes" else median)(values)) if values else None

    def figure(self, measure: str) -> float | None:
        return found.value if (found := self.estimate(measure)) else None

    def accuracies(self, kind: str = "val_accuracy") -> dict[int, float]:
        """After the last epoch, by seed. Empty unless every seed has one."""
        values = {seed: getattr(training.epochs[-1], kind) for seed, training in self.trainings.items()}
        return {} if None in values.values() else values

    def accuracy(self, kind: str = "val_accuracy") -> Accuracy | None:
        return Accuracy(tuple(values.values())) if (values := self.accuracies(kind)) else None

    @property
    def timed_trainings(self) -> list[Training]:
        """Those whose epochs and profile were not disturbed. Without any, all; `epochs_noise` then says why."""
        trainings = list(self.trainings.values())
        return [training for training in trainings if not training.epochs_disturbance] or trainings

    @property
    def epochs_noise(self) -> str:
        """Why the profile and the seconds of single epochs are too noisy to tell."""
        return next((training.epochs_disturbance for training in self.timed_trainings), "")

    @property
    def waiting(self) -> float | None:
        """The share of the training loop that is spent waiting for batches."""
        shares = [
            training.profile["data"] / loop
            for training in self.timed_trainings
            if "data" in training.profile and (loop := sum(training.profile.get(name, 0) for name in LOOP_BUCKETS))
        ]
        return median(shares) if shares else None

    def seconds_to(self, accuracy: float) -> float | None:
        """Median training time until an epoch ends at this validation accuracy; infinite if it is not reached.

        With blocks of steps beside replay, an epoch counts at the row's training speed, so that the two agree.
        """
        speed = self.figure("training") if self.replay_ratios and not self.kept else None
        times = []
        for training in self.trainings.values() if speed else self.timed_trainings:
            if training.timed_epochs == training.epochs:
                seconds = (training.images / speed if speed else epoch.seconds for epoch in training.epochs)
                ends = zip(accumulate(seconds), training.epochs, strict=True)
                times.append(next((end for end, epoch in ends if (epoch.val_accuracy or 0) >= accuracy), math.inf))
        return median(times) if times else None


@dataclass(frozen=True)
class CaseRows:
    """All loaders on one case."""

    experiment: str
    case: str
    rows: dict[str, Row]
    accuracy_margin: float = ACCURACY_MARGIN
    replay_speed: float | None = None  # in training, where blocks of steps were timed beside replay

    @property
    def loaders(self) -> dict[str, Row]:
        """The rows without the bounds, which load nothing."""
        return {name: row for name, row in self.rows.items() if name not in BOUNDS}

    @property
    def accuracies(self) -> dict[str, Accuracy]:
        return {name: value for name, row in self.loaders.items() if (value := row.accuracy())}

    @property
    def trains(self) -> bool:
        return any(row.trainings for row in self.rows.values())

    @property
    def machine(self) -> str | None:
        return next((machine_of(row.record) for row in self.rows.values() if row.records), None)

    @property
    def unit(self) -> str:
        return next((row.unit for row in self.rows.values() if row.records), "images")

    def rival(self, name: str, measure: Measure = "alone") -> Row | None:
        """The row of that loader or, for "peers", of the peer that does best by the measure."""
        if name != PEERS:
            return self.rows.get(name)
        figures = {loader: row.figure(measure) for loader, row in self.rows.items() if is_peer(loader)}
        measured = {loader: figure for loader, figure in figures.items() if figure is not None}
        best = max if measure in SPEEDS else min
        return self.rows[best(measured, key=measured.__getitem__)] if measured else None

    def estimate(
        self, loader: str, versus: str, measure: Measure = "alone", other: "CaseRows | None" = None
    ) -> Estimate | None:
        """The loader's figure over its rival's, on this case or on the `other`."""
        row = self.rows.get(loader)
        if row is None:
            return None
        if (versus, measure) == ("uncached", "first_epoch"):
            return estimate_of(row.over_uncached) if row.over_uncached else None
        if (versus, measure) == (REPLAY, "training") and self.replay_speed and row.replay_ratios and not other:
            return estimate_of(row.training_speeds).over(Estimate(self.replay_speed))
        rival = row if versus in OWN_FIGURES else (other or self).rival(versus, measure)
        return compare(row, rival, measure, OWN_FIGURES.get(versus, measure)) if rival else None

    def ratio(self, loader: str, versus: str, measure: Measure = "alone") -> float | None:
        """The estimate's value alone, for sorting and drawing."""
        return found.value if (found := self.estimate(loader, versus, measure)) else None

    def equivalence(self, loader: str, versus: str) -> Equivalence | None:
        """Of validation accuracy."""
        if loader == versus or loader not in self.rows or versus not in self.rows:
            return None
        return equivalence_of(self.rows[loader].accuracies(), self.rows[versus].accuracies(), self.accuracy_margin)


def compare(row: Row, rival: Row, measure: str, rival_measure: str | None = None) -> Estimate | None:
    """One row's figure over another's."""
    rival_measure = rival_measure or measure
    above, below = row.estimate(measure), rival.estimate(rival_measure)
    if above is None or below is None or not below.value:
        return None
    is_timed = measure in TIMED and above.value
    if row is rival and measure == rival_measure:
        return Estimate(1.0, noise=estimate_of(row.readings(measure)).noise if is_timed else "")
    if is_timed:
        return ratio_of(row.readings(measure), rival.readings(rival_measure))
    return above.over(below)


def is_peer(loader: str) -> bool:
    return loader not in (STOCK, OURS, *BOUNDS)


def every_row(comparisons: Sequence[CaseRows]) -> Iterator[Row]:
    return (row for comparison in comparisons for row in comparison.rows.values())


def by_experiment(comparisons: Sequence[CaseRows]) -> dict[str, list[CaseRows]]:
    groups = defaultdict(list)
    for comparison in comparisons:
        groups[comparison.experiment].append(comparison)
    return groups


def gather(results: Results) -> list[CaseRows]:
    """An experiment with records from several machines becomes one for each, so that no figure mixes them."""
    machines: dict[str, dict[str, None]] = defaultdict(dict)
    for slot, record in results.records.items():
        if record and record.status == "ok":
            machines[slot.experiment][machine_of(record)] = None
    experiments: dict[str, dict[str, dict[int, Record | None]]] = defaultdict(lambda: defaultdict(dict))
    margins = {}
    for slot, record in results.records.items():
        name, own = slot.experiment, machines[slot.experiment]
        if len(own) > 1:
            name += f" on {machine_of(record) if record and machine_of(record) in own else next(iter(own))}"
        margins[name] = results.manifest.accuracy_margin.get(slot.experiment, ACCURACY_MARGIN)
        experiments[name][slot.loader][slot.seed] = record
    comparisons = []
    for experiment, loaders in experiments.items():
        records = [record for runs in loaders.values() for record in runs.values() if record]
        for case in dict.fromkeys(case.name for record in records for case in record.cases) or [DEFAULT_CASE]:
            rows = {loader: _row(Row(experiment, case, loader), runs) for loader, runs in loaders.items()}
            replay = _replay_speed(list(rows.values()))
            replay_speed = replay.value if replay else None
            for row in rows.values():
                row.training_speeds = _training_speeds(row, rows, replay_speed)
                row.scale_noise = replay.noise if replay else ""
            comparisons.append(CaseRows(experiment, case, rows, margins[experiment], replay_speed))
    return comparisons


def _replay_speed(rows: Sequence[Row]) -> Estimate | None:
    """One for the whole case: the median of what each process's epochs and its ratio to replay imply.

    None without blocks of steps, and where a loader keeps something: its blocks ran before its cache was full.
    """
    if any(row.kept for row in rows):
        return None
    implied: dict[int, Reading] = {}
    for row in rows:
        epochs = row.epoch_speeds
        found = [epochs[seed].over(ratio) for seed, ratio in row.over_replay.items() if seed in epochs]
        implied |= enumerate(found, len(implied))
    used = list((undisturbed(implied) or implied).values())
    return Estimate(math.exp(median(each.log for each in used)), noise=used[0].disturbance) if used else None


def _training_speeds(row: Row, rows: dict[str, Row], replay_speed: float | None) -> Readings:
    """Replay's speed times the row's ratio to it, or else the speed of its epochs.

    A model's step is faster in one process than in the next, by more than many loaders differ. The ratio is free of
    that. One that chance puts above 1 counts as 1.
    """
    if replay_speed and row.loader == REPLAY:
        return dict.fromkeys(row.trainings, Reading(math.log(replay_speed), 0))
    if replay_speed and (ratios := row.over_replay):
        found = estimate_of(ratios)
        scale = replay_speed if found.noise else replay_speed / max(found.value, 1)
        return {seed: replace(ratio, log=ratio.log + math.log(scale)) for seed, ratio in ratios.items()}
    speeds = dict(row.epoch_speeds)
    bound = undisturbed(rows[REPLAY].epoch_speeds) if REPLAY in rows else {}
    for each in rows.values() if row.loader == REPLAY else [row]:  # either of the two may be the one that is wrong
        for seed, speed in undisturbed(each.epoch_speeds).items():
            if seed in bound and (cause := readings.beats_replay(speed.over(bound[seed]))):
                speeds[seed] = replace(speeds[seed], disturbance=f"with {each.loader}, {cause}")
    return speeds


def _row(row: Row, runs: dict[int, Record | None]) -> Row:
    absent = []
    for seed, record in runs.items():
        case = next((case for case in record.cases if case.name == row.case), None) if record else None
        state = case if record and record.status == "ok" and case else record
        if record is None or state is None:
            row.failures.append(f"seed {seed} is missing. Run the suite again to fill it in.")
        elif state.status == "failed":
            row.failures.append(f"seed {seed} failed: {state.message}")
        elif record.training and record.training.diverged:
            row.failures.append(f"seed {seed} failed: the loss is not finite.")
        elif state.status == "unavailable" or not (case or record.training or _only_own_figures(record)):
            row.unavailable = state.message or "not measured"
            absent.append(seed)
        else:
            row.records[seed] = record
            if case:
                row.cases[seed] = case
            if record.training:
                row.trainings[seed] = record.training
    if row.records:
        row.failures += [f"seed {seed} is missing: {row.unavailable}" for seed in absent]
    return row


def _only_own_figures(record: Record) -> bool:
    return bool(record.metrics or record.curves) and not record.cases


def machine_of(record: Record) -> str:
    """Memory is left out: virtual machines of one kind report slightly different amounts."""
    hardware = record.environment.hardware
    parts = [
        hardware.accelerator,
        hardware.cpu,
        hardware.cpu_family and f"family {hardware.cpu_family}",
        hardware.cpu_model and f"model {hardware.cpu_model}",
        hardware.vector_bits and f"{hardware.vector_bits}-bit vectors",
        f"{hardware.cores} core{'s' * (hardware.cores != 1)}",
        hardware.cpu_quota and f"a quota of {hardware.cpu_quota:g}",
        hardware.system,
    ]
    return ", ".join(str(part) for part in parts if part)
