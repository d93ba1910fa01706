"""What import-linter and ruff leave unchecked: circles within a layer, and imports of our own private names."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import loaderbench

PACKAGE = Path(loaderbench.__file__).parent


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("loaderbench", cache_dir=None)  # with imports in functions and under TYPE_CHECKING
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "loaderbench.loading.loader" in imports["loaderbench"]
    TopologicalSorter(imports).prepare()  # its CycleError names the circle


def test_no_file_imports_a_private_name_of_another():
    private = [
        f"{path.relative_to(PACKAGE)}: {name.name}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("loaderbench"))
        for name in node.names
        if name.name.startswith("_") and not name.name.endswith("__")
    ]
    assert not private
