"""Write docs/reference.md from the docstrings: ``python docs/reference.py``."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import fastlogit as fl

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# API reference

`import fastlogit as fl`. `help(fl.name)` has the same text, with an example. The
estimators also have scikit-learn's `get_params` and `set_params`.
`python docs/reference.py` writes this page.
"""
MODULES = ("kernels", "plot", "distributions", "jit")


def call(name: str, thing: Any) -> str:
    signature = inspect.signature(thing)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(bare))


def summary(thing: Any) -> str:
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def text(thing: Any) -> str:
    """A NumPy docstring as Markdown, without its examples."""
    doc = (
        (inspect.getdoc(thing) or "").partition("\n\nExamples\n")[0].replace("``", "`")
    )
    prose, *sections = re.split(r"\n\n(\w+)\n-+\n", doc)
    parts = [prose]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        items = []
        for item in re.split(r"\n(?! )", body):
            head, _, rest = item.partition("\n")
            names, _, kind = head.partition(" : ")
            label = f"`{names}`" + f" ({kind})" * bool(kind)
            items.append(f"- {label}" + f": {' '.join(rest.split())}" * bool(rest))
        parts.append(f"{title}:\n\n" + "\n".join(items))
    return "\n\n".join(parts)


def entry(name: str, thing: Any, seen: dict[Any, str]) -> str:
    """A method that an earlier class shares is listed by name alone."""
    lines = [f"### {name}\n"]
    is_class = inspect.isclass(thing)
    if not (is_class and (name.endswith("Result") or issubclass(thing, Warning))):
        lines.append(
            textwrap.indent(textwrap.fill(call(name, thing), 88), "    ") + "\n"
        )
    lines.append(text(thing) + "\n")
    shared, has_methods = [], hasattr(thing, "get_params")
    for key, method in (
        inspect.getmembers(thing, inspect.isfunction) if has_methods else ()
    ):
        if (
            key[0] != "_"
            and method.__module__.startswith("fastlogit")
            and method.__doc__
        ):
            if seen.setdefault(method, name) == name:
                lines.append(
                    f"- `{call(key, method)}`: {summary(method)}".replace("``", "`")
                )
            else:
                shared.append(f"[`{key}`](#{seen[method].lower()})")
    if shared:
        lines.append(f"\nAlso {', '.join(shared)}.")
    return "\n".join(lines).replace("\n\n\n", "\n\n").rstrip() + "\n"


def page() -> str:
    names = [name for name in fl.__all__ if name not in MODULES]
    names.sort(key=lambda name: (name != "LogisticRegression", name.lower()))
    things = {name: getattr(fl, name) for name in names}
    parts, seen = [OPENING], dict[Any, str]()
    for title, wanted in ("Estimators", True), ("Functions and records", False):
        parts.append(f"## {title}\n")
        for name, thing in things.items():
            if hasattr(thing, "get_params") == wanted:
                parts.append(entry(name, thing, seen))
    for module in (getattr(fl, name) for name in MODULES):
        parts.append(f"## {module.__name__}\n\n{summary(module)}\n")
        public = [(name, getattr(module, name)) for name in module.__all__]
        parts.append("".join(f"- `{call(k, v)}`: {summary(v)}\n" for k, v in public))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
