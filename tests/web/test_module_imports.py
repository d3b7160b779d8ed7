"""Static checks of the import graph of the page's ES modules. They need no browser."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import gemzsl

WEB_DIRECTORY = Path(gemzsl.__file__).resolve().parent / "web"
IMPORT_PATTERN = re.compile(r'\b(?:from|import)[ (]"(\.[^"]+)"')


def read_imports(module):
    specifiers = IMPORT_PATTERN.findall(module.read_text(encoding="utf-8"))
    return {(module.parent / specifier).resolve() for specifier in specifiers}


def build_import_graph():
    """Return a map from the path of each module to the paths that it imports."""
    return {module: read_imports(module) for module in WEB_DIRECTORY.rglob("*.js")}


def test_every_import_resolves_and_every_module_is_used():
    graph = build_import_graph()
    assert set().union(*graph.values()) == graph.keys() - {WEB_DIRECTORY / "main.js"}


def test_modules_have_no_import_cycle():
    TopologicalSorter(build_import_graph()).prepare()  # Raises CycleError, which lists the cycle.


def test_directories_have_no_import_cycle():
    sorter = TopologicalSorter()
    for module, imports in build_import_graph().items():
        sorter.add(module.parent, *{path.parent for path in imports} - {module.parent})
    sorter.prepare()  # Raises CycleError, which lists the cycle.


def test_only_api_directory_sends_requests():
    directories = {
        module.parent
        for module in WEB_DIRECTORY.rglob("*.js")
        if re.search(r"\b(fetch|sendRequest)\(", module.read_text(encoding="utf-8"))
    }
    assert directories == {WEB_DIRECTORY / "api"}
