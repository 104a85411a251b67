"""Print the API page from the docstrings: python docs/build_api.py > docs/api.md."""

import inspect
import re

import subsetopt
from subsetopt import constraints, studies
from subsetopt.estimators.base import LinearModel
from subsetopt.report import plots

SHARED = inspect.getdoc(LinearModel)
ENTRY = re.compile(r"^\S.* : .*(?:\n    .*)*\n?", re.MULTILINE)
INTRODUCTION = """# API

Built from the docstrings by `docs/build_api.py`. Every estimator has `fit`, `predict`, `transform`, `path`, `summary`
and `save`, and the parameters and attributes that are listed once, under `LinearModel`."""


def describe(name, thing):
    text = inspect.getdoc(thing)
    if thing is not LinearModel and hasattr(thing, "tuning_path"):
        text = ENTRY.sub(lambda entry: "" if entry[0] in SHARED else entry[0], text)
    summary, *sections = re.split(r"^(\w+)\n-{3,}\n", text, flags=re.MULTILINE)
    parts = [f"### `{name}`", summary.strip().replace("*", "\\*")]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        example = heading == "Examples"
        parts.append(f"```pycon\n{body.strip()}\n```" if example else f"{heading}:\n\n```text\n{body.strip()}\n```")
    return "\n\n".join(parts)


def page():
    parts = [INTRODUCTION, describe("LinearModel", LinearModel)]
    for module in (subsetopt, constraints, plots, studies):
        names = getattr(module, "__all__", None) or [name for name in vars(module) if name.startswith("plot_")]
        things = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
        parts += [f"## `{module.__name__}`", *(describe(*item) for item in things.items() if callable(item[1]))]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
