import pytest

from loaderbench.suites import plan as planning
from loaderbench.suites.plan import make_plan
from loaderbench.suites.suite import BUNDLED, find_suite, parse_value
from loaderbench.system.processor import AVX2_ONLY
from tests.suites.toy import write_toy_suite


def keys(plan):
    return [run.entry.key for run in plan.runs]


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_bundled_suite_is_valid(path):
    assert make_plan(find_suite(path.stem), {"device": "cpu"} if "device: cuda" in path.read_text() else {}).runs


def test_rounds_are_interleaved_and_each_starts_with_the_next_loader(tmp_path):
    text = "loaders: [a, b, c]\nseeds: [5, 6]\nexperiments:\n  x:\n  y: {loaders: [a], seeds: [7]}"
    order = [str(run.entry.slot) for run in make_plan(write_toy_suite(tmp_path, text)).runs]
    assert order == ["x.a.5", "x.b.5", "x.c.5", "y.a.7", "x.b.6", "x.c.6", "x.a.6"]


def test_the_command_line_beats_the_experiment_which_beats_the_suite(tmp_path):
    text = "parameters: {batch_size: 1, label: s, learning_rate: 1e-3}\nexperiments: {x: {parameters: {label: e}}}"
    (run,) = make_plan(write_toy_suite(tmp_path, text), {"batch_size": 2, "loader": "b", "seed": [4]}).runs
    assert run.parameters == {"batch_size": 2, "label": "e", "learning_rate": 0.001, "loader": "b", "seed": 4}


def test_toml_and_yaml_as_windows_saves_them_mean_the_same(tmp_path):
    yaml = write_toy_suite(tmp_path, "loaders: [a]\nparameters:\n  label: é")
    toml = write_toy_suite(tmp_path, 'loaders = ["a"]\n[parameters]\nlabel = "é"', "toy.toml")
    expected = make_plan(yaml)
    for path, encoding in ((toml, "utf-8-sig"), (yaml, "utf-16")):
        path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
        assert make_plan(path) == expected


def test_keys_follow_code_data_and_parameters_and_nothing_else(tmp_path, monkeypatch):
    package = tmp_path / "package"
    (package / "results").mkdir(parents=True)
    monkeypatch.setattr(planning, "PACKAGE", package)
    for name in ("one.npz", "moved.npz"):
        (tmp_path / name).write_bytes(b"pixels")
    suite = write_toy_suite(tmp_path, "loaders: [a]\nparameters: {data: one.npz}")  # beside the suite file
    seen = keys(make_plan(suite))
    (package / "results" / "tables.py").write_text("new = 1")
    assert keys(make_plan(suite, {"data": str(tmp_path / "moved.npz")}, time_limit=5)) == seen
    seen += keys(make_plan(suite, {"batch_size": 64}))
    notebook = tmp_path / "toy.ipynb"
    for path, text in (
        (tmp_path / "one.npz", "Pixels"),
        (package / "loader.py", "new = 1"),
        (tmp_path / "my_model.py", "new = 1"),
        (notebook, notebook.read_text().replace("0.5", "0.6")),
    ):
        path.write_text(text)
        seen += keys(make_plan(suite))
    assert len(set(seen)) == 6


BOMB = "parameters:\n  a0: &a0 [1, 1]\n" + "".join(f"  a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("parameters: {bach_size: 64}", "bach_size is not a parameter of toy.ipynb. Did you mean batch_size"),
        ("parameters: {model: lenett}", "model cannot be 'lenett'. Did you mean lenet"),
        ("parameters: {batch_size: many}", "batch_size cannot be 'many'"),
        ("parameters: {learning_rate: '0,1'}", "learning_rate cannot be '0,1'"),
        ("parameters: {data: absent.npz}", "absent.npz' is not a file"),
        ("parameters: {seed: 1}", "use `loaders` and `seeds`"),
        ("seed: [1]", "toy.yaml: seed is not a setting. Did you mean seeds"),
        ("experiments: {x: {loader: [a]}}", "experiments.x.loader is not a setting. Did you mean loaders"),
        ("experiments: {../x: {}}", "part of a file name"),
        ("experiments: {x: {}, X: {}}", "share a file name"),
        ("seeds: 3", "seeds: Input should be a valid list"),
        ("seeds: [1, 1]", "1 is listed twice"),
        ("seeds: [1]\nseeds: [2]", "duplicate key"),
        ("loaders: []", "loaders: List should have at least 1"),
        ("target_accuracy: 45", "target_accuracy: Input should be less than or equal to 1"),
        ("floors: [{versus: stock}]", "either at_least or at_most"),
        ("floors: [{versus: stok, at_least: 1}]", "Did you mean stock"),
        ("loaders:\n  - mine.py: make", "FILE.py:NAME or MODULE:NAME, with no space after the colon"),
        ("loaders: [mine.py]", "FILE.py:NAME or MODULE:NAME"),
        ("loaders: [mine.py:stock]", "would be called stock in the tables"),
        ("loaders: [a.py:make, b.py:make]", "would be called make in the tables"),
        ("parameters: {model: mine.py}", "Add the function or class to call"),
        ("experiments: {x: {notebook: siamese, loaders: [mine.py:make]}}", "siamese takes no import path for loader"),
        ("loaders: [a", "toy.yaml cannot be read"),
        pytest.param(BOMB, "expands to over", id="aliases"),
    ],
)
def test_a_bad_suite_is_refused_with_its_cause(tmp_path, text, expected):
    with pytest.raises((ValueError, FileNotFoundError), match=expected):
        make_plan(write_toy_suite(tmp_path, text))


def test_an_experiment_may_have_its_own_notebook(tmp_path):
    text = "loaders: [stock]\nexperiments: {x: {}, y: {notebook: compare_loaders}}"
    assert [run.notebook.stem for run in make_plan(write_toy_suite(tmp_path, text)).runs] == ["toy", "compare_loaders"]


def test_a_suite_for_a_gpu_is_refused_at_once_without_one(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(ValueError, match="quick needs a CUDA GPU"):
        make_plan(find_suite("quick"), {"device": "cuda"})


def test_mistyped_names_get_suggestions(tmp_path):
    with pytest.raises(FileNotFoundError, match="Did you mean quick"):
        find_suite("quik")
    with pytest.raises(ValueError, match="Did you mean tensorized"):
        make_plan(find_suite("quick"), {"loader": "tensorised"})
    (tmp_path / "mine.yaml").write_text("notebook: compare_loader")
    with pytest.raises(FileNotFoundError, match="Did you mean compare_loaders"):
        make_plan(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(word, word) for word in ("no", "none", "cuda:0", "a: b", "run #2", "5 #2", "*", "", "2027-01-01")],
        *[("64", 64), ("1e-3", 0.001), ("True", True), ("None", None), ("null", None), ("'7'", "7")],
        ("[a, 1]", ["a", 1]),
    ],
)
def test_command_line_values(text, value):
    assert repr(parse_value("name", text)) == repr(value)


def test_the_description_owns_up_to_changes(tmp_path):
    (tmp_path / "cifar10.npz").touch()
    suite = find_suite("cifar10")
    assert "Changed" not in make_plan(suite, {"data": str(tmp_path / "cifar10.npz")}).manifest.description
    assert make_plan(suite, {"data": "mnist", "epochs": 1}).manifest.description.endswith("line: data, epochs.")


def test_avx2_only_is_inherited_changes_the_key_and_needs_such_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "has_avx2", lambda: True)
    text = "loaders: [a]\nexperiments: {x: , y: {avx2_only: false}}"
    wide = make_plan(write_toy_suite(tmp_path, text))
    suite = write_toy_suite(tmp_path, f"avx2_only: true\n{text}")
    held = make_plan(suite)
    assert [run.variables for run in held.runs] == [AVX2_ONLY, {}]
    assert [a == b for a, b in zip(keys(wide), keys(held), strict=True)] == [False, True]
    monkeypatch.setattr(planning, "has_avx2", lambda: False)
    with pytest.raises(ValueError, match="x has avx2_only, and this CPU has no AVX2"):
        make_plan(suite)


def test_an_experiments_accuracy_margin_beats_the_suites(tmp_path):
    text = "accuracy_margin: 0.02\nexperiments: {x: , y: {accuracy_margin: 0.05}}"
    assert make_plan(write_toy_suite(tmp_path, text)).manifest.accuracy_margin == {"x": 0.02, "y": 0.05}
