"""The rules of the layout that import-linter does not check."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass

import pytest
from oracle import ROOT

import subsetopt
from subsetopt import constraints, studies
from subsetopt.core.problem import Problem
from subsetopt.estimators.base import LinearModel
from subsetopt.losses.base import Loss
from subsetopt.losses.registry import losses
from subsetopt.report import plots

TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in (ROOT / "subsetopt").rglob("*.py")
}
NAMED_TUPLES = {"_replace", "_asdict", "_fields"}
PUBLIC = [getattr(module, name) for module in (subsetopt, constraints, studies) for name in module.__all__]
PUBLIC = [*filter(callable, PUBLIC), *(value for name, value in vars(plots).items() if name.startswith("plot_"))]


def package(module):
    return module.split(".")[1:2]


def imports(tree):
    """Pairs of a module of the package and a name, wherever in the file they are imported."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("subsetopt"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield (whole if whole in TREES else node.module), alias.name


def test_no_import_circle():
    graph = {module: {other for other, _ in imports(tree)} for module, tree in TREES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(TREES)


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.attr if isinstance(node, ast.Attribute) else node.id


def test_no_underscore_name_crosses_a_package():
    defined, crossings = {}, []
    for module, tree in TREES.items():
        for name in defined_names(tree):
            defined.setdefault(name, []).append(package(module))
    for module, tree in TREES.items():
        crossings += [
            (module, name) for other, name in imports(tree) if name[0] == "_" and package(other) != package(module)
        ]
        for node in ast.walk(tree):
            private = isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr) and node.attr not in NAMED_TUPLES
            if private and package(module) not in defined.get(node.attr, [package(module)]):
                crossings.append((module, node.attr))
    assert crossings == []


def family(kind):
    return {kind.__name__}.union(*map(family, kind.__subclasses__()))


def test_nothing_asks_the_class_of_a_loss_a_problem_or_an_estimator():
    assert "poisson" in losses()
    classes, asked = family(Loss) | family(Problem) | family(LinearModel) | {"Tuned"}, []
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass"):
                asked += [(module, name) for name in re.findall(r"\w+", ast.unparse(node.args[1])) if name in classes]
    assert asked == [] and {"Lasso", "Piecewise", "Poisson"} <= classes


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__name__)
def test_public_names_describe_their_parameters_and_have_an_example(thing):
    text = inspect.getdoc(thing)
    assert ">>>" in text
    results = (subsetopt.Certificate, subsetopt.CriterionCertificate, subsetopt.Design, subsetopt.Path, Problem)
    results += (subsetopt.CrossProducts,)
    if thing in results or (inspect.isclass(thing) and issubclass(thing, Exception)):  # no user calls these
        return
    names = [field.name for field in fields(thing)] if is_dataclass(thing) else inspect.signature(thing).parameters
    listed = re.findall(r"\w+", " ".join(re.findall(r"^[\w*, ]+(?= :)|^\*\*\w+", text, re.MULTILINE)))
    assert set(names) <= set(listed)


def test_the_api_page_is_that_of_the_docstrings():
    built = subprocess.run([sys.executable, ROOT / "docs" / "build_api.py"], capture_output=True, check=True, text=True)
    assert built.stdout == (ROOT / "docs" / "api.md").read_text()


def test_the_stub_lists_the_public_names():
    assert sorted(re.findall(r" as (\w+)", (ROOT / "subsetopt" / "__init__.pyi").read_text())) == subsetopt.__all__


def loaded_by(*arguments):
    script = "import sys; from subsetopt.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True, text=True)
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("arguments", [["--help"], ["tune", "--help"], ["fit", "table.csv", "--k", "three"]])
def test_help_and_usage_errors_load_nothing_slow(arguments):
    modules = loaded_by(*arguments)
    assert "cyclopts" in modules and not {"numpy", "pandas", "sklearn"} & modules


def test_predict_loads_no_solver():
    modules = loaded_by("predict", ROOT / "tests" / "stored" / "model-1.json", ROOT / "examples" / "diabetes.csv")
    solvers = {"numba", "pyomo", "highspy", "pyscipopt", "cvxpy", "subsetopt.search", "subsetopt.estimators"}
    assert "subsetopt.saved" in modules and not solvers & modules
