"""Why torch cannot use a GPU here, and the fix. torch itself answers False to every cause."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # for each major release of CUDA
_BUILDS = "https://pytorch.org/get-started/locally/"


@dataclass(frozen=True)
class Driver:
    """What NVIDIA's driver says, without torch."""

    cards: tuple[str, ...] = ()
    version: str = ""
    exclusive: bool = False  # a card takes one process at a time
    error: str = ""  # of nvidia-smi
    on_bus: bool = False  # the machine has an NVIDIA card, with or without a driver


@dataclass(frozen=True)
class Trial:
    """What became of one small operation on the GPU."""

    torch: str
    cuda: str | None  # that torch was built for
    error: str = ""
    capability: tuple[int, int] | None = None
    architectures: tuple[str, ...] = ()  # that torch has code for
    visible: str | None = None  # CUDA_VISIBLE_DEVICES


def ask_driver() -> Driver:
    cards = Path("/sys/bus/pci/devices").glob("*")
    on_bus = any((card / "vendor").read_text().strip() == "0x10de" for card in cards)
    if not shutil.which("nvidia-smi"):
        return Driver(on_bus=on_bus)
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_mode", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=15, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Driver(error=str(error), on_bus=on_bus)
    rows = [row for line in answer.stdout.splitlines() if len(row := line.rsplit(", ", 2)) == 3]
    if answer.returncode or not rows:
        return Driver(error=(answer.stdout + answer.stderr).strip().partition("\n")[0], on_bus=on_bus)
    names, versions, modes = zip(*rows, strict=True)
    return Driver(names, versions[0], any("Exclusive" in mode for mode in modes), on_bus=on_bus)


def try_torch() -> Trial:
    import torch  # not in the process that only starts the others

    capability = None
    architectures: list[str] = []
    error = ""
    try:
        torch.cuda.init()
        capability = torch.cuda.get_device_capability()
        architectures = torch.cuda.get_arch_list()
        torch.ones(1, device="cuda").add(1).item()
    except Exception as raised:
        error = str(raised).strip().partition("\n")[0] or type(raised).__name__
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return Trial(str(torch.__version__), torch.version.cuda, error, capability, tuple(architectures), visible)


def why_unusable(driver: Driver, trial: Trial) -> str | None:
    if not trial.error:
        return None
    card = driver.cards[0] if driver.cards else "the GPU"
    if trial.capability and "no kernel image" in trial.error:
        return _unsupported(card, trial, trial.capability)
    if _driver_is_old(driver, trial):
        least = _LEAST_DRIVER.get(_major(trial.cuda))
        return (
            f"the driver{driver.version and ' '}{driver.version} is too old for torch {trial.torch}, which is built "
            f"for CUDA {trial.cuda}. Upgrade it{f' to {least} or newer' if least else ''}, or install a torch for the "
            f"CUDA version that nvidia-smi shows: see {_BUILDS}"
        )
    if not driver.cards and not trial.capability:
        return _without_driver(driver)
    if trial.cuda is None:
        return f"there is a GPU ({card}), but torch {trial.torch} is a CPU build. Install a CUDA build: see {_BUILDS}"
    if trial.visible is not None and not trial.capability:
        return f"CUDA_VISIBLE_DEVICES is {trial.visible!r}, and torch finds no GPU there. Unset it to use {card}."
    return f"torch {trial.torch} cannot use {card}. It says: {trial.error}. See in nvidia-smi whether the card is free."


def _unsupported(card: str, trial: Trial, capability: tuple[int, int]) -> str:
    own = 10 * capability[0] + capability[1]
    built = [int(number) for name in trial.architectures for number in re.findall(r"\d+", name)]
    age = "an older" if own < max(built, default=0) else "a newer"
    return (
        f"torch {trial.torch} does not support {card} (sm_{own}): it has code for {', '.join(trial.architectures)}. "
        f"Install a torch that is built for {age} CUDA than {trial.cuda}: see {_BUILDS}"
    )


def _driver_is_old(driver: Driver, trial: Trial) -> bool:
    if "too old" in trial.error:
        return True
    return not trial.capability and 0 < _major(driver.version) < _LEAST_DRIVER.get(_major(trial.cuda), 0)


def _without_driver(driver: Driver) -> str:
    if "mismatch" in driver.error:
        return f"the driver that is loaded is not the one that is installed ({driver.error}). Restart the machine."
    if driver.on_bus:
        return (
            f"there is an NVIDIA card, but no driver answers ({driver.error or 'nvidia-smi is missing'}). "
            "Install NVIDIA's driver or, in a container, start it with --gpus all."
        )
    return (
        "this machine has no NVIDIA GPU. Use one that has (on Colab: Runtime, Change runtime type), "
        "or rehearse on the CPU with `loaderbench gpu --rehearse`."
    )


def _major(version: str | None) -> int:
    number = (version or "").partition(".")[0]
    return int(number) if number.isdecimal() else 0
