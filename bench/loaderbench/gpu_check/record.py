"""What the command has found so far, and its files. The records are plain JSON here, since pydantic may be missing."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from loaderbench.gpu_check.worker import CRASHED, FAILED, HUNG, NOT_RUN, PASSED, SKIPPED, Outcome
from loaderbench.reporting.estimate import Estimate, estimate_of, ratio_of, too_noisy
from loaderbench.reporting.readings import blocks_reading, case_reading
from loaderbench.system.atomic_files import atomic_path

OURS, PLAIN, REPLAY = "tensorized", "plain-torch", "replay"
EXPERIMENTS = {"resident": (OURS, PLAIN, REPLAY), "streamed": (OURS, REPLAY)}  # that are timed, with their loaders
FIRST_CHECK = "kernel, the loader chooses Triton"  # if it fails, the loader's checks go without Triton
REHEARSAL = "A rehearsal on the CPU, with a simulated GPU. No figure here is a GPU's."


@dataclass
class Findings:
    rehearsal: bool
    environment: dict[str, Any]
    gpu: dict[str, Any] | None
    expected: dict[str, list[str]]  # the paths that each check must take
    checks: dict[str, Outcome] = field(default_factory=dict)  # a value is the paths that were taken
    timings: dict[str, Outcome] = field(default_factory=dict)  # a value has each loader's fields of its record

    @property
    def outcomes(self) -> dict[str, Outcome]:
        return self.checks | {f"timing, {name}": outcome for name, outcome in self.timings.items()}

    @property
    def sound(self) -> bool:
        return all(outcome.status in (PASSED, SKIPPED) for outcome in self.outcomes.values())

    @property
    def taken(self) -> list[str]:
        """By a check that passed."""
        return sorted({path for outcome in self.checks.values() for path in outcome.value or ()})

    @property
    def untaken(self) -> list[str]:
        return sorted({path for paths in self.expected.values() for path in paths}.difference(self.taken))

    def summary(self) -> list[str]:
        counts = Counter(outcome.status for outcome in self.checks.values())
        statuses = (PASSED, FAILED, CRASHED, HUNG, SKIPPED, NOT_RUN)
        lines = [REHEARSAL] if self.rehearsal else []
        lines.append(f"Checks: {', '.join(f'{counts[status]} {status}' for status in statuses if counts[status])}.")
        lines += [f"Paths that ran and gave the CPU's batches: {', '.join(self.taken)}."] if self.taken else []
        lines += [f"Paths that are not confirmed: {', '.join(self.untaken)}."] if self.untaken else []
        return lines + [line_of(name, outcome) for name, outcome in self.outcomes.items() if outcome.status != PASSED]

    def ratios(self) -> dict[str, Estimate]:
        """As `loaderbench report` estimates them from the records."""
        ratios = {}
        for experiment, outcome in self.timings.items():
            loaders = outcome.value or {}
            subject = self._named(experiment)
            if PLAIN in loaders:
                ours, plain = (_readings(case_reading, loaders[name]["cases"][0], "alone") for name in (OURS, PLAIN))
                ratios[f"{subject}, alone: {OURS} over {PLAIN}"] = ratio_of(ours, plain)
            for name in (name for name in loaders if name != REPLAY):
                ratio = estimate_of(_readings(blocks_reading, loaders[name]["training"]))
                if not ratio.noise:  # only chance puts it above 1
                    ratio = replace(ratio, value=min(ratio.value, 1))
                ratios[f"{subject}, training: {name} over {REPLAY}"] = ratio
        return ratios

    def details_path(self, folder: Path) -> Path:
        return folder / f"{self._named('checks')}.json"

    def clear(self, folder: Path) -> None:
        """An earlier run's records would pass for this one's."""
        for experiment in EXPERIMENTS:
            for path in folder.glob(f"records/{self._named(experiment)}.*.json"):
                path.unlink()

    def write(self, folder: Path) -> None:
        details = {
            "version": 1,
            "rehearsal": self.rehearsal,
            "summary": self.summary(),
            "environment": self.environment,
            "gpu": self.gpu,
            "paths": {"taken": self.taken, "not taken": self.untaken},
            "ratios": {name: _interval(estimate) for name, estimate in self.ratios().items()},
            "checks": {name: _details(outcome) | {"paths": outcome.value} for name, outcome in self.checks.items()},
            "timings": {name: _details(outcome) for name, outcome in self.timings.items()},
        }
        _write(details, self.details_path(folder))
        judged = {name: outcome for name, outcome in self.checks.items() if outcome.status != SKIPPED}
        passes = {name: int(outcome.status == PASSED) for name, outcome in judged.items()}
        metrics = [{"name": name, "value": value, "at_least": 1, "percent": True} for name, value in passes.items()]
        absent = {"status": "unavailable", "message": "every check was skipped"}
        fields: dict[str, Any] = {"metrics": metrics} if metrics else absent
        self._write_record(folder, "checks", OURS, fields | {"notes": self.summary()})
        for experiment, outcome in self.timings.items():
            for loader in EXPERIMENTS[experiment]:
                absent = {"status": "failed", "message": line_of("the timing", outcome)}
                self._write_record(folder, experiment, loader, outcome.value[loader] if outcome.value else absent)

    def _write_record(self, folder: Path, experiment: str, loader: str, fields: dict[str, Any]) -> None:
        device = "cpu" if self.rehearsal else "cuda"
        notes = [REHEARSAL] if self.rehearsal else []
        record = {
            "version": 1,
            "notebook": "loaderbench gpu",
            "slot": {"experiment": self._named(experiment), "loader": loader, "seed": 0},
            "environment": self.environment,
            **fields,
            "parameters": {"loader": loader, "device": device, **fields.get("parameters", {})},
            "notes": list(dict.fromkeys([*notes, *fields.get("notes", ())])),
        }
        _write(record, folder / "records" / f"{self._named(experiment)}.{loader}.0.json")

    def _named(self, experiment: str) -> str:
        return f"{'cpu-rehearsal' if self.rehearsal else 'gpu'}-{experiment}"


def line_of(name: str, outcome: Outcome) -> str:
    return f"{outcome.status}: {name}" + (f": {outcome.message}" if outcome.message else "")


def ratio_text(estimate: Estimate) -> str:
    if estimate.noise:
        return too_noisy(estimate.noise)
    return f"{estimate.value:.3g}x (95% interval {estimate.low:.3g} to {estimate.high:.3g})"


def _readings(reading: Any, fields: dict[str, Any], *arguments: str) -> dict[int, Any]:
    return {0: reading(SimpleNamespace(**fields, reference_seconds=None), *arguments)}


def _interval(estimate: Estimate) -> dict[str, Any]:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high, "noise": estimate.noise}


def _details(outcome: Outcome) -> dict[str, Any]:
    return {name: value for name, value in asdict(outcome).items() if value and name != "value"}


def _write(value: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
