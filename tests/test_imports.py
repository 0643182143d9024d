"""Imports run one way, so there is no cycle between packages."""

import ast
import graphlib
import pathlib

ROOT = pathlib.Path(__file__).parents[1]
# Each may import only those before it.
DATA = "io keras_setup devices text annotations features encoders records prepare"
MODEL = (
    "options scenes decoding layers models naming runs inference evaluation training report exporting serving"
)
ORDER = [
    *(f"tfrecords_tools.{name}" for name in DATA.split()),
    *(f"vrcda_tf.{name}" for name in [*MODEL.split(), "api", "__init__", "cli", "__main__"]),
    "experiments",
]


def package_of(name):
    return "experiments" if name.startswith("experiments") else ".".join(name.split(".")[:2])


def imports(path):
    """Every module that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_package_imports_one_after_it():
    wrong = []
    for path in (path for top in ("tfrecords_tools", "vrcda_tf") for path in (ROOT / top).rglob("*.py")):
        own = package_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        if own == "tfrecords_tools.__init__":
            continue
        later = ORDER[ORDER.index(own) + 1 :]
        wrong += [f"{path.relative_to(ROOT)}: {name}" for name in imports(path) if package_of(name) in later]
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    paths = (path for top in ("tfrecords_tools", "vrcda_tf") for path in (ROOT / top).rglob("[!_]*.py"))
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    graph = {
        name: {part for imported in imports(path) for part in (imported, imported.rpartition(".")[0])}
        & modules.keys()
        for name, path in modules.items()
    }
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(modules)
