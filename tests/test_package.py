"""Imports, layers, and the code in the docs."""

import ast
import os
import re
import runpy
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import fastlogit as fl

ROOT = Path(__file__).parents[1]
PACKAGE = Path(fl.__file__).parent
LAYERS = [
    "exceptions",
    "limits",
    "matrices",
    "backends",
    "families",
    "datasets",
    "solvers",
    "validation",
    "design",
    "inference",
    "sources",
    "glm",
    "generative",
    "config",
    "distributions",
    "kernels",
    "estimators",
    "storage",
    "jit",
    "plot",
]


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True
    )


def test_fit_glm_loads_no_heavy_library():
    result = run_python(
        "import sys, fastlogit as fl; fl.fit_glm([[0], [1], [2]], [0, 1, 0]);"
        "fl.kernels;"
        "print({'sklearn', 'numba', 'scipy', 'narwhals'} & set(sys.modules))"
    )
    assert result.stdout.strip() == "set()"


def test_the_instruction_set_can_be_chosen():
    code = "import fastlogit as fl; fl.show_config()"
    assert re.search(
        "instruction set +baseline", run_python(code, FASTLOGIT_ISA="baseline").stdout
    )
    assert "FASTLOGIT_ISA" in run_python(code, FASTLOGIT_ISA="mmx").stderr


def test_every_public_name_loads():
    assert all(getattr(fl, name).__doc__ for name in fl.__all__)


def parse_modules():
    """Return the syntax tree of each module of the package, by its path's parts."""
    return {
        path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text())
        for path in PACKAGE.rglob("*.py")
    }


def build_import_graph():
    """Return the modules that each module imports, as tuples of names.

    Imports in functions and under ``TYPE_CHECKING`` count. The top-level package is
    omitted, since it only re-exports names, on first use.
    """
    trees = parse_modules()
    modules = {
        parts[:-1] if parts[-1] == "__init__" else parts: parts for parts in trees
    }
    del modules[()]
    graph = {module: set() for module in modules}
    for module, parts in modules.items():
        for node in ast.walk(trees[parts]):
            if isinstance(node, ast.Import):
                assert all(a.name.split(".")[0] != "fastlogit" for a in node.names)
            if not isinstance(node, ast.ImportFrom):
                continue
            names = tuple(node.module.split(".")) if node.module else ()
            assert node.level or names[0] != "fastlogit", "use a relative import"
            for alias in node.names if node.level else ():
                parent = parts[: -node.level] + names
                target = (*parent, alias.name)
                graph[module].add(target if target in modules else parent)
        graph[module] -= {(), module}
    return graph


def test_imports_follow_the_layers():
    for module, targets in build_import_graph().items():
        for target in targets:
            assert LAYERS.index(target[0]) <= LAYERS.index(module[0]), (module, target)


def test_the_import_graph_has_no_cycle():
    TopologicalSorter(build_import_graph()).prepare()  # raises CycleError


def test_only_backends_use_the_compiled_module_directly():
    for parts, tree in parse_modules().items():
        if parts[0] != "backends":
            assert not re.search(r"simd(\.| import .*)active\b", ast.unparse(tree)), (
                parts
            )


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    if "from skl2onnx" in page.read_text():
        pytest.importorskip("skl2onnx", exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in {
                re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles
            }
