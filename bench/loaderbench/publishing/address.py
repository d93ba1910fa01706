"""The repository's public address, which is kept in one file beside the notebooks."""

import re
from dataclasses import dataclass
from pathlib import Path

from loaderbench.system.atomic_files import atomic_path

FILE = "address.txt"
COLAB = "https://colab.research.google.com"
_ADDRESS = re.compile(
    r"(?:(?:git\+)?(?:https?://)?(?:www\.)?github\.com/|(?:ssh://)?git@github\.com[:/])?"
    r"(?P<name>[a-z0-9][a-z0-9-]*/(?!\.+(?:/|$))[\w.-]+?)(?:\.git)?(?:(?:/tree/|@)(?P<branch>[\w.-]+(?:/[\w.-]+)*))?/?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Address:
    name: str  # OWNER/REPOSITORY
    branch: str

    def __str__(self) -> str:
        return f"https://github.com/{self.name}/tree/{self.branch}"

    @property
    def for_pip(self) -> str:
        return f"git+https://github.com/{self.name}@{self.branch}"

    def on_colab(self, notebook: str) -> str:
        return f"{COLAB}/github/{self.name}/blob/{self.branch}/notebooks/{notebook}"


def parse_address(text: str) -> Address | None:
    """A GitHub address as a browser, git or pip writes it. "none" is no address."""
    if text.strip().lower() in ("", "none"):
        return None
    if not (match := _ADDRESS.fullmatch(text.strip())):
        raise ValueError(
            f"{text.strip()!r} is not a repository on GitHub, the only host that Colab opens. "
            "Give https://github.com/OWNER/NAME, with /tree/BRANCH if that is not main."
        )
    return Address(match["name"], match["branch"] or "main")


def read_address(folder: Path) -> Address | None:
    path = folder / FILE
    try:
        return parse_address(path.read_text(encoding="utf-8-sig")) if path.exists() else None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def write_address(folder: Path, address: Address | None) -> None:
    if address is None:
        (folder / FILE).unlink(missing_ok=True)
        return
    with atomic_path(folder / FILE) as temporary:
        temporary.write_text(f"{address}\n", encoding="utf-8")
