"""A notebook that imports no torch, and misbehaves on request."""

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

PARAMETERS = """\
loader = "a"
seed = 0
record_path = None
data = None
batch_size = 128
learning_rate: float | None = None
model = "lenet"  # one of: lenet, resnet-small
label = "x == y"
"""

BODY = """\
import os, pathlib, subprocess, sys, time
from loaderbench.results.record import Case
from loaderbench.results.recording import save_record

with open("started.txt", "a") as log:
    print(loader, seed, os.getpid(), sys.executable, file=log)
order = pathlib.Path(f"{loader}.order")
order = order.read_text() if order.exists() else ""
parameters = dict(loader=loader, seed=seed, data=data, batch_size=batch_size, label=label)
if order in ("die", "hang"):
    pathlib.Path("child.pid").write_text(str(subprocess.Popen(["sleep", "100"], start_new_session=True).pid))
    os._exit(1) if order == "die" else time.sleep(100)
if order == "unavailable":
    save_record(record_path, "toy", parameters, unavailable="It is not built. Install its libraries.")
    raise RuntimeError("not built")
if order != "forget":
    case = Case(images=batch_size, epoch_seconds=[0.5], disturbance="it was busy" * (order == "busy"))
    save_record(record_path, "toy", parameters, cases=[case])
if order == "raise":
    raise ValueError("no luck")
"""


def write_toy_suite(folder, text="loaders: [a, b, c]", name="toy.yaml"):
    cells = [new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}), new_code_cell(BODY)]
    kernel = {"name": "no-such-kernel", "display_name": "Missing"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / "toy.ipynb")
    path = folder / name
    path.write_text(('notebook = "toy.ipynb"\n' if name.endswith(".toml") else "notebook: toy.ipynb\n") + text)
    return path
