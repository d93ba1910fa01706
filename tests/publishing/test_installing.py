import subprocess
from importlib import metadata
from pathlib import Path

import pytest

from loaderbench.publishing import installing
from loaderbench.publishing.bootstrap import set_up

DECLARED = [
    "torch>=2.4",
    "numba>=0.60",
    "ipykernel>=6.29; extra == 'bench'",
    "pytorch-ignite>=0.5.2; extra == 'bench'",
    "torch-geometric; extra == 'graph'",
    "ffcv==1.0.2; extra == 'ffcv'",
    "spdl; extra == 'peers'",
    "nvidia-dali-cuda130; extra == 'peers'",
    "loaderbench[bench,dev]; extra == 'dev'",
]


class Machine:
    """An environment like Colab's, whose commands are noted and not run."""

    def __init__(self):
        self.versions = {"loaderbench": "0.1.0", "torch": "2.9.0+cu126", "numba": "0.59", "ipykernel": "6.17.1"}
        self.commands, self.pins, self.failing = [], "", ()

    def version(self, name):
        if name not in self.versions:
            raise metadata.PackageNotFoundError(name)
        return self.versions[name]

    def run(self, command, **options):
        self.commands.append(command)
        if "--constraint" in command:
            self.pins = Path(command[command.index("--constraint") + 1]).read_text()
        return subprocess.CompletedProcess(command, command[0] in self.failing or "pip" in self.failing, "", "no luck")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    machine = Machine()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOADERBENCH_SOURCE", raising=False)
    monkeypatch.setattr(metadata, "requires", lambda name: DECLARED)
    monkeypatch.setattr(metadata, "version", machine.version)
    monkeypatch.setattr(metadata, "distributions", lambda name: [name] * (name in machine.versions))
    monkeypatch.setattr(subprocess, "run", machine.run)
    monkeypatch.setattr(installing.shutil, "which", lambda name: name)
    return machine


@pytest.mark.parametrize("extra", ["bench", "dev"])
def test_only_what_is_missing_is_installed_and_torch_and_the_kernel_are_pinned(machine, extra):
    set_up("", extra)
    [command] = machine.commands
    assert command[command.index("--constraint") + 2 :] == ["numba>=0.60", "pytorch-ignite>=0.5.2"]
    assert machine.pins.split() == ["torch==2.9.0+cu126", "ipykernel==6.17.1"]


def test_nothing_runs_when_all_is_there(machine):
    machine.versions |= {"numba": "0.61.0rc1", "pytorch-ignite": "0.5.5", "ffcv": "1.0.2"}
    set_up("", "bench")
    for loader in ("stock", "tensorized", "ffcv", "my_job.py:loader"):
        installing.install_chosen(loader)
    assert machine.commands == []


def test_an_old_torch_is_named_and_left_alone(machine):
    machine.versions["torch"] = "2.3.1"
    with pytest.raises(RuntimeError, match=r"torch>=2\.4, and 2\.3\.1 is installed"):
        set_up("", "bench")
    assert machine.commands == []


def test_a_peer_is_installed_alone_and_ffcv_after_its_libraries(machine, monkeypatch):
    installing.install_chosen("dali")
    assert machine.commands.pop()[-2:] == ["--no-cache-dir", "nvidia-dali-cuda130"]
    machine.failing = ("pkg-config",)
    monkeypatch.setattr(installing.os, "geteuid", lambda: 0)
    installing.install_chosen("ffcv")
    assert "libopencv-dev" in machine.commands[-2] and machine.commands[-1][-1] == "ffcv==1.0.2"
    monkeypatch.setattr(installing.os, "geteuid", lambda: 1000)
    with pytest.raises(RuntimeError, match="libturbojpeg0-dev"):
        installing.install_chosen("ffcv")


@pytest.mark.parametrize("source", ["", "loaderbench", "loaderbench[bench]", "absent.whl"])
def test_our_name_never_reaches_pip(machine, source):
    del machine.versions["loaderbench"]
    with pytest.raises(ValueError, match="git URL, or upload its wheel"):
        set_up(source, "bench")
    assert machine.commands == []


def test_the_package_comes_from_a_url_or_an_uploaded_wheel_without_its_dependencies(machine, tmp_path):
    del machine.versions["loaderbench"]
    wheel = tmp_path / "loaderbench-0.1.0-py3-none-any.whl"
    wheel.touch()
    for typed, given in {"": wheel.resolve().as_uri(), " file:///clone ": "git+file:///clone"}.items():
        machine.commands.clear()
        set_up(typed, "bench")
        assert machine.commands[0][-2:] == ["--no-deps", given]
    machine.failing = ("pip",)
    with pytest.raises(RuntimeError, match="no luck"):
        set_up("", "bench")
