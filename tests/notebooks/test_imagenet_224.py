import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from papermill import PapermillExecutionError, execute_notebook
from PIL import Image

from loaderbench.publishing.outputs import first_run_fault
from loaderbench.results.record import Record
from tests.parallel.notebooks import assert_ended, edited

NOTEBOOK = Path(__file__).parents[2] / "notebooks/imagenet_224.ipynb"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, torch's threads spend their time waiting for each other."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Reddish, greenish and bluish noise, of several sizes."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split, count in [("train", 16), ("val", 5)]:
        for channel, name in enumerate("rgb"):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(0, 100, (*rng.integers(70, 110, 2), 3), dtype=np.uint8)
                pixels[..., channel] += 150
                Image.fromarray(pixels).save(root / split / name / f"{number}.jpg")
    return root


def run(folder, photos, notebook=NOTEBOOK, **parameters):
    small = {"epochs": 6, "batch_size": 8, "resolution": 48, "workers": 1, "alone_epochs": 0, "device": "cpu"}
    paths = {"data": str(photos), "checkpoint_dir": str(folder), "record_path": str(folder / "record.json")}
    work = folder / "work"
    work.mkdir(parents=True, exist_ok=True)
    executed = execute_notebook(notebook, None, small | paths | parameters, progress_bar=False, cwd=work)
    assert first_run_fault(executed, work) is None
    (final,) = folder.glob("*/final.pt")
    return Record.model_validate_json((folder / "record.json").read_text()), torch.load(final)["parts"]["model"]


@pytest.mark.parametrize("loader", ["stock", "ffcv"])
def test_it_learns(tmp_path, photos, loader):
    if loader == "ffcv":
        pytest.importorskip("ffcv")
    record, _ = run(
        tmp_path, photos, loader=loader, start_resolution=40, epochs=12
    )  # for batch norm's averages to settle
    last = record.training.epochs[-1]
    assert record.status == "ok" and last.val_accuracy > 0.9 and last.val_top5 == 1


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, photos):
    options = {"loader": "tensorized", "start_resolution": 40}
    whole, expected = run(tmp_path / "whole", photos, **options)
    assert whole.training.epochs[-1].val_accuracy > 0.9

    fault = "trainer.add_event_handler(Events.ITERATION_COMPLETED(once=15), lambda: 1 / 0)"
    failing = edited("imagenet_224", tmp_path / "failing.ipynb", fault)
    with pytest.raises(PapermillExecutionError, match="ZeroDivisionError"):
        run(tmp_path / "resumed", photos, failing, **options)
    resumed, weights = run(tmp_path / "resumed", photos, **options)
    assert "Resumed after epoch 2" in resumed.notes[0] and len(resumed.training.epochs) == 6
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


KILL_RANK_1 = """
import os
open(f"{os.getpid()}.pid", "w").close()
if idist.get_rank() == 1:
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=9), lambda: os.kill(os.getpid(), 9))
"""


def two_agents(folders, parameters):
    """The command of docs/benchmark.md, with a folder standing for each machine's disk."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    papermill = ["-m", "papermill", NOTEBOOK, "executed-${local_rank}.ipynb"]
    papermill += [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    agents = [
        subprocess.Popen([*torchrun, f"--node-rank={node}", *papermill], cwd=folder, stdin=subprocess.DEVNULL)
        for node, folder in enumerate(folders)
    ]
    try:
        assert [agent.wait(280) for agent in agents] == [0, 0]
    finally:
        for agent in agents:
            agent.terminate()


def finished(folder):
    (record,), (final,) = folder.glob("runs/*/records/*.json"), folder.glob("runs/checkpoints/*/final.pt")
    return Record.model_validate_json(record.read_text()), torch.load(final)["parts"]["model"]


def test_a_killed_ranks_run_goes_on_over_two_machines_and_on_one_rank_alike(tmp_path, photos):
    first, second, single = (tmp_path / name for name in ("first", "second", "single"))
    first.mkdir(), second.mkdir()
    parameters = {"data": str(photos), "model": "lenet", "resolution": 32, "epochs": 3, "batch_size": 8}
    parameters |= {"learning_rate": 0.02, "workers": 0, "alone_epochs": 0, "device": "cpu", "ranks": 2}
    killing = edited("imagenet_224", tmp_path / "killing.ipynb", KILL_RANK_1)
    with pytest.raises(PapermillExecutionError, match="Rank 1 of 2 was killed by signal 9"):
        execute_notebook(killing, None, parameters, progress_bar=False, cwd=first)
    pids = [int(path.stem) for path in first.glob("*.pid")]
    assert len(pids) == 2 and not list(first.glob("runs/*/records/*"))
    assert_ended(pids)
    shutil.copytree(first, single)

    two_agents([first, second], parameters)
    execute_notebook(NOTEBOOK, None, parameters | {"ranks": 1}, progress_bar=False, cwd=single)
    (two, two_weights), (one, one_weights) = finished(first), finished(single)
    assert not (second / "runs").exists()
    assert "Resumed after epoch 1" in two.notes[0] and len(two.training.rank_profiles) == 2
    assert [epoch.ranks for epoch in one.training.epochs] == [2, 1, 1] and len(one.training.timed_epochs) == 2
    assert one.training.epochs[-1].loss < one.training.epochs[0].loss and one.slot != two.slot
    assert [epoch.val_accuracy for epoch in one.training.epochs] == [e.val_accuracy for e in two.training.epochs]
    torch.testing.assert_close(one_weights, two_weights, rtol=1e-4, atol=1e-5)
