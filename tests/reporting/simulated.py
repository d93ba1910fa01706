"""Runs of a watched machine, with known true speeds and the noise that real idle runs have."""

import math

from loaderbench.results.record import Case, Epoch, Training
from tests.results.made_up import IMAGES, record, results

ALONE = {"stock": 25_000, "tensorized": 2_400_000}
OF_REPLAY = {"stock": 0.3, "tensorized": 0.97}
REPLAY_SPEED = 38_000
IDLE_NOISE = {"stock": 0.012, "tensorized": 0.025}  # between 13 real processes, in speed alone


def jitter(rng, deviation):
    return math.exp(rng.gauss(0, deviation))


def watched_case(rng, name, speed, timings=20, machine=1.0):
    seconds = [IMAGES / (speed * machine * jitter(rng, 0.01)) for _ in range(timings)]
    return Case(name=name, images=IMAGES, epoch_seconds=seconds, reference_seconds=jitter(rng, 0.01) / machine)


def watched_run(rng, loader, seed, speed=1.0, noise=None, machine=1.0, of_replay=None, accuracy=0.9):
    """`speed` scales the loader alone. The model's step has its own luck in each process."""
    case = watched_case(rng, "alone", ALONE[loader] * speed * jitter(rng, noise or IDLE_NOISE[loader]), machine=machine)
    share = of_replay or OF_REPLAY[loader]
    share *= jitter(rng, 0.01 + 0.08 * max(1 - share, 0))
    seconds = IMAGES / (REPLAY_SPEED * share * machine * jitter(rng, 0.1))
    training = Training(
        images=IMAGES,
        epochs=[Epoch(seconds=seconds, loss=1, val_accuracy=accuracy)] * 2,
        replay_ratios=[share * jitter(rng, 0.03) for _ in range(8)],
        reference_seconds=case.reference_seconds,
    )
    return record(loader, seed, cases=[case], training=training)


def short_suite(rng, seeds, speed=1.0, noise=None, drift=0.0, **fields):
    """As `quick`. `speed` is that of tensorized, and `drift` the deviation of the machine's between processes."""
    runs = [
        watched_run(rng, name, seed, speed if name == "tensorized" else 1, noise, jitter(rng, drift))
        for seed in range(seeds)
        for name in ALONE
    ]
    return results(runs, **fields)


def grid_suite(rng, cases, seeds, slowed=()):
    """Each case has luck with heavy tails, besides that which the cases of a process share."""
    runs = []
    for seed in range(seeds):
        for loader, speed in ALONE.items():
            shared = jitter(rng, 0.02)
            own = [jitter(rng, 0.06 if rng.random() < 0.05 else 0.02) for _ in range(cases)]
            factors = [luck * (0.6 if loader == "tensorized" and n in slowed else 1) for n, luck in enumerate(own)]
            timed = [watched_case(rng, f"case {n}", speed * shared * f, timings=5) for n, f in enumerate(factors)]
            runs.append(record(loader, seed, cases=timed))
    return results(runs)


def in_case(**fields):
    """For `edited`."""
    return lambda run: {"cases": tuple(case.model_copy(update=fields) for case in run.cases)}


def in_training(**fields):
    return lambda run: {"training": run.training.model_copy(update=fields)}
