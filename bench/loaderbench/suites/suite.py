"""A suite file: which notebook to run, with which loaders, seeds and parameters."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, Strict, ValidationError
from ruamel.yaml import YAML, YAMLError

from loaderbench.own.paths import is_import_path, short_name
from loaderbench.results.manifest import FFCV, OURS, REPLAY, STOCK, Floor
from loaderbench.results.record import Frozen
from loaderbench.results.storage import first_problem
from loaderbench.suites.suggestion import suggest

BUNDLED = Path(__file__).parent
MOST_BYTES = 1 << 20
MOST_VALUES = 100_000

Item = TypeVar("Item")


def _distinct(items: list[Item]) -> list[Item]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice")
    return items


def _file_name(name: str) -> str:
    if not (0 < len(name) <= 60 and name[0].isalnum() and all(c.isalnum() or c in " ._+-" for c in name)):
        raise ValueError("a name becomes part of a file name, so use up to 60 letters, digits, spaces and . _ + -")
    return name


def _loader(name: str) -> str:
    if not is_import_path(name) and (":" in name or name.endswith(".py")):
        raise ValueError("name a loader of your own as FILE.py:NAME or MODULE:NAME, with no space after the colon")
    _file_name(short_name(name))
    return name


def _margin(margin: float) -> float:
    if not 0 < margin < 0.25:
        raise ValueError("a margin is a fraction above 0 and below 0.25, so write 0.01 for one point")
    return margin


def _unsplit(value: Any) -> Any:
    """YAML reads `my_job.py: name` as a mapping. As text again, it gets the message above."""
    return ", ".join(f"{key}: {item}" for key, item in value.items()) if isinstance(value, dict) else value


Name = Annotated[str, AfterValidator(_file_name)]
Loader = Annotated[str, BeforeValidator(_unsplit), AfterValidator(_loader)]
Loaders = Annotated[list[Loader], Field(min_length=1), AfterValidator(_distinct)]
Seeds = Annotated[list[Annotated[int, Strict(), Field(ge=0, lt=2**32)]], Field(min_length=1), AfterValidator(_distinct)]
Target = Annotated[float, Field(gt=0, le=1)]
Margin = Annotated[float, AfterValidator(_margin)]
MayBeBlank = BeforeValidator(lambda value: {} if value is None else value)  # YAML reads a bare `name:` as null


class Experiment(Frozen):
    """What is left out comes from the suite."""

    notebook: str | None = None
    parameters: Annotated[dict[str, JsonValue], MayBeBlank] = {}
    loaders: Loaders | None = None
    seeds: Seeds | None = None
    target_accuracy: Target | None = None
    accuracy_margin: Margin | None = None
    avx2_only: Annotated[bool, Strict()] | None = None


class Suite(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str | None = None
    description: str = ""
    notebook: str = "compare_loaders"
    loaders: Loaders = [STOCK, OURS, FFCV, REPLAY]
    seeds: Seeds = [0]
    time_limit: float = Field(3600, gt=0, allow_inf_nan=False)  # seconds a run
    target_accuracy: Target | None = None
    accuracy_margin: Margin | None = None
    avx2_only: Annotated[bool, Strict()] = False  # hold every library to AVX2
    parameters: Annotated[dict[str, JsonValue], MayBeBlank] = {}
    experiments: Annotated[dict[Name, Annotated[Experiment, MayBeBlank]], MayBeBlank] = {}
    floors: list[Floor] = []


def find_suite(name: str) -> Path:
    """A bundled suite by name, or a file."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}
    path = bundled.get(name) or Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{name} is neither a bundled suite nor a suite file. {suggest(name, bundled)}")
    return path


def read_suite(path: Path) -> Suite:
    suffix = path.suffix.lower()
    if suffix not in (".yaml", ".yml", ".toml"):
        raise ValueError(f"{path} is not a suite file: its name must end in .yaml, .yml or .toml.")
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is over the limit of 1 MiB for a suite file. Split it.")
    try:
        content = tomllib.loads(path.read_text("utf-8-sig")) if suffix == ".toml" else _parse_yaml(path.read_bytes())
        _refuse_endless(content)
    except (YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    if not content or not isinstance(content, dict):
        raise ValueError(f"{path} must hold settings such as `loaders` and `parameters`: see docs/benchmark.md.")
    return validate_suite(content, str(path))


def validate_suite(content: dict[str, Any], origin: str) -> Suite:
    try:
        return Suite.model_validate(content)
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "extra_forbidden":
                *parents, name = problem["loc"]
                settings = (Floor if "floors" in parents[:1] else Experiment if parents else Suite).model_fields
                raise ValueError(
                    f"{origin}: {'.'.join(map(str, problem['loc']))} is not a setting. {suggest(name, settings)} "
                    "A notebook's parameters go under `parameters`."
                ) from None
        raise ValueError(f"{origin}: {first_problem(error)}.") from None


def parse_value(name: str, text: str) -> Any:
    """A value from the command line, read as in a suite file. Python's None is understood too."""
    try:
        value = None if text == "None" else _parse_yaml(text)
        _refuse_endless(value)
    except (YAMLError, ValueError, RecursionError):
        if text.startswith(("[", "{")):
            raise ValueError(f"-p {name}: {text} is not a valid list or mapping. Write it as in YAML.") from None
        return text
    # Only brackets make a collection, and there are no dates or comments: `a: b` and `run #2` are text.
    is_plain = value is None or isinstance(value, int | float)
    return value if text.startswith(("[", "{", '"', "'")) or (is_plain and text and "#" not in text) else text


def _parse_yaml(text: str | bytes) -> Any:
    """YAML 1.2, in which 1e-3 is a number, `no` is a word and a repeated key is an error."""
    return YAML(typ="safe", pure=True).load(text)


def _refuse_endless(content: Any) -> None:
    """YAML's aliases let a few lines stand for billions of values."""
    pending = [content]
    for _ in range(MOST_VALUES):
        if not pending:
            return
        value = pending.pop()
        pending.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
        if len(pending) > MOST_VALUES:
            break
    raise ValueError(f"it expands to over {MOST_VALUES:,} values")
