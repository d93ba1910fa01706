"""A notebook's parameters, read without running it. papermill only warns of a mistyped one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import nbformat
from pydantic import TypeAdapter, ValidationError

from loaderbench.results.environment import PACKAGE
from loaderbench.suites.parameters import Parameter, read_parameters
from loaderbench.suites.suggestion import suggest

# A wheel carries the notebooks inside the package; a checkout has them at its top level.
BUNDLED = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1] / "notebooks"
RUNNER_PARAMETERS = ("loader", "seed", "record_path")
PHOTO_STUDIES = ("photos", "pipelines", "cache", "gil", "starts")  # those of `loader_speed` that need image files


@dataclass(frozen=True)
class Notebook:
    path: Path
    code: list[str]
    parameters: dict[str, Parameter]

    @property
    def bundled(self) -> bool:
        return self.path.parent == BUNDLED

    def check(self, name: str, value: Any) -> None:
        if name not in self.parameters:
            settable = [known for known in self.parameters if known != "record_path"]
            raise ValueError(f"{name} is not a parameter of {self.path.name}. {suggest(name, settable)}")
        parameter = self.parameters[name]
        if value is None and (parameter.default is None or type(None) in get_args(parameter.kind)):
            return
        if parameter.choices and str(value) not in parameter.choices:
            raise ValueError(f"{name} cannot be {value!r}. {suggest(value, parameter.choices)}")
        try:
            TypeAdapter(parameter.kind).validate_python(value, strict=True)
        except ValidationError as error:
            raise ValueError(f"{name} cannot be {value!r}. {error.errors()[0]['msg']}.") from None


def find_notebook(name: str, suite_folder: Path) -> Path:
    """A bundled notebook by name, or an .ipynb file relative to the suite file."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.ipynb"))}
    own = suite_folder / Path(name).expanduser()
    path = own if own.suffix == ".ipynb" and own.is_file() else bundled.get(name.removesuffix(".ipynb"))
    if path is None:
        fix = suggest(name, bundled)
        raise FileNotFoundError(f"{name} is neither a bundled notebook nor an .ipynb in {suite_folder}. {fix}")
    return path.resolve()


def read_notebook(path: Path) -> Notebook:
    try:
        cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
        tagged = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())]
        parameters = read_parameters(tagged[0]) if tagged else {}
    except (ValueError, SyntaxError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} cannot be read as a notebook with a plain parameters cell: {error}") from None
    if lacking := [name for name in RUNNER_PARAMETERS if name not in parameters]:
        raise ValueError(f"{path} needs a cell tagged `parameters` that sets {', '.join(lacking)}.")
    return Notebook(path, [cell.source for cell in cells], parameters)
