"""Results with known true speeds and accuracies, and as much noise as a test asks for."""

import math
import random

from loaderbench.results.folder import MANIFEST, Results, record_path
from loaderbench.results.manifest import Entry, Manifest
from loaderbench.results.record import Case, Environment, Epoch, Hardware, Record, Slot, Training
from loaderbench.results.storage import write_json

HARDWARE = Hardware(cpu="Test CPU", cores=2, memory_gib=8, system="Linux x86_64")
ENVIRONMENT = Environment(date="2027-01-01T00:00:00+00:00", packages={"torch": "2"}, hardware=HARDWARE)
ALONE = {"stock": 5000, "tensorized": 400_000, "ffcv": 80_000, "replay": 10_000_000}
TRAINING = {"stock": 4000, "tensorized": 10_000, "ffcv": 8000, "replay": 10_000}
IMAGES = 40_000


def record(loader, seed=0, experiment="lenet", **fields):
    slot = Slot(experiment=experiment, loader=loader, seed=seed)
    common = {"parameters": {"loader": loader, "seed": seed, "batch_size": 128}, "environment": ENVIRONMENT}
    return Record(version=1, notebook="test", slot=slot, **(common | {"data_fingerprint": "abc"} | fields))


def case(name, speed, **fields):
    return Case(name=name, images=IMAGES, epoch_seconds=[IMAGES / speed], **fields)


def results(records, **fields):
    entries = [Entry(slot=item.slot, key=item.key) for item in records]
    manifest = Manifest(version=1, suite="test", title="Test", runs=entries, **fields)
    return Results(manifest, {item.slot: item for item in records})


def training_suite(rng=None, seeds=3, noise=0.0, accuracy_noise=0.0, slower=None, worse=None, machine=1.0, **fields):
    """`noise` is the deviation of a whole process's speed; its epochs scatter by half of that again."""
    rng, records = rng or random.Random(0), []
    for loader in ALONE:
        for seed in range(seeds):
            factor = machine * math.exp(rng.gauss(0, noise)) / (slower or {}).get(loader, 1)
            alone, training = (
                [IMAGES / (speeds[loader] * factor * math.exp(rng.gauss(0, noise / 2))) for _ in range(3)]
                for speeds in (ALONE, TRAINING)
            )
            final = 0.6 + rng.gauss(0, accuracy_noise) - (worse or {}).get(loader, 0)
            epochs = [
                Epoch(seconds=seconds, loss=1, val_accuracy=final * part)
                for seconds, part in zip(training, (0.5, 0.9, 1), strict=True)
            ]
            trained = Training(images=IMAGES, epochs=epochs, val_images=10_000)
            cases = [Case(images=IMAGES, epoch_seconds=alone)]
            records.append(record(loader, seed, training=trained, cases=cases, **fields))
    return results(records)


def loading_suite(rng, cases, shared_noise, own_noise, slow_case=None):
    """All cases of a process share `shared_noise`."""
    records = []
    for loader, speed in {"stock": 5000, "tensorized": 400_000, "copy": 900_000}.items():
        for seed in range(3):
            luck = rng.gauss(0, shared_noise)
            speeds = [speed * math.exp(luck + rng.gauss(0, own_noise)) for _ in range(cases)]
            if slow_case is not None and loader == "tensorized":
                speeds[slow_case] /= 2
            records.append(record(loader, seed, cases=[case(f"case {i}", value) for i, value in enumerate(speeds)]))
    return results(records)


def edited(original, loader, change, seeds=None):
    """`change` maps a record to the fields that replace its own, or to None to remove it."""
    records = dict(original.records)
    for slot, item in original.records.items():
        if slot.loader == loader and item and (seeds is None or slot.seed in seeds):
            update = change(item)
            records[slot] = None if update is None else item.model_copy(update=update)
    return Results(original.manifest, records)


def with_epochs(item, change):
    epochs = tuple(epoch.model_copy(update=change(epoch)) for epoch in item.training.epochs)
    return {"training": item.training.model_copy(update={"epochs": epochs})}


def save(made, folder):
    write_json(made.manifest, folder / MANIFEST)
    for slot, item in made.records.items():
        if item:
            write_json(item, record_path(folder, slot))
    return folder


def on_machine(cpu="Test CPU", commit=None, day=1):
    hardware = HARDWARE.model_copy(update={"cpu": cpu})
    return ENVIRONMENT.model_copy(update={"hardware": hardware, "commit": commit, "date": f"2027-01-{day:02}T00:00:00"})


def ranked_record(loader, **fields):
    """Rank 1 waits 4 s of each 10 longer for its data."""
    profiles = ({"step": 4, "data": 1, "other ranks": 5}, {"step": 4, "data": 5, "other ranks": 1})
    epochs = [Epoch(seconds=10, loss=1, val_accuracy=0.5, ranks=2)]
    training = Training(images=100, epochs=epochs, profile=profiles[1], rank_profiles=profiles, straggler=1)
    return record(loader, training=training, parameters={"ranks": 2}, **fields)
