"""What is public stays as it is, is all in the manual, and is all that the app and the examples use."""

import ast
import inspect
import re
import subprocess
import sys

import pytest

from tests import surface
from tests.surface import REFRESH, ROOT


@pytest.fixture(scope="module")
def facts():
    return surface.current()


def page(name):
    return next((ROOT / "docs").rglob(name)).read_text()


def test_nothing_that_was_promised_has_gone_or_changed(facts):
    if broken := list(surface.breaks(surface.pinned(), facts)):
        pytest.fail(
            "\n".join(["Users rely on tests/public.txt, and this breaks it:", *broken]), pytrace=False
        )


def test_what_is_new_has_been_pinned(facts):
    if new := sorted(facts.items() - surface.pinned().items()):
        lines = (f"{name}: {fact}" for name, fact in new)
        pytest.fail("\n".join([f"To promise these for ever, run `{REFRESH}`:", *lines]), pytrace=False)


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda a, b=1, *, c, d=2: None, False),
        (lambda a=0, b=1, *, c=0: None, False),
        (lambda a, b=1: None, True),
        (lambda a, b=2, *, c: None, True),
        (lambda a, b, *, c: None, True),
        (lambda a, *, b=1, c: None, True),
        (lambda a, d=2, b=1, *, c: None, True),
        (lambda a, b=1, *, c, d: None, True),
        (lambda z, b=1, *, c: None, True),
    ],
)
def test_a_change_is_a_break_only_if_an_old_call_could_notice(changed, is_break):
    def facts_of(function):
        return {"f": "name", **dict(surface.parameter_facts("f", surface.parameters(function)))}

    assert any(surface.breaks(facts_of(lambda a, b=1, *, c: None), facts_of(changed))) == is_break


@pytest.mark.parametrize(
    ("was", "now", "is_break"),
    [
        ("str", "str | Callable[..., str] | None", False),
        ("Sequence[int]", "Iterable[float | str]", False),
        ("Literal['a']", "Literal['a', 'b']", False),
        ("Optional[int]", "int | None", False),
        ("Run[Out]", "Any", False),
        ("str | None", "str", True),
        ("Iterable[int]", "list[int]", True),
        ("Any", "int", True),
    ],
)
def test_an_annotation_may_be_widened_but_not_narrowed(was, now, is_break):
    assert any(surface.breaks({"f(a) takes": was}, {"f(a) takes": now})) == is_break


def test_the_reference_lists_each_public_name_and_no_other():
    values, listed = surface.exported(), surface.reference()
    repeated = re.findall(r"`(\w+)`", page("api.md").partition("also has these")[2].partition("\n\n")[0])
    assert {*listed, *(f"perdure.{name}" for name in repeated)} == values.keys()


def test_the_reference_lists_members_that_exist_and_all_fields(facts):
    values, listed = surface.exported(), surface.reference()
    members = {f"{path}.{member}" for path, entry in listed.items() for member in entry.members}
    assert members - facts.keys() == set()
    classes = {values[path]: path for path in listed if inspect.isclass(values[path])}
    unlisted = [
        f"{path}.{field}"
        for cls, path in classes.items()
        for field, is_shown in surface.fields(cls).items()
        if is_shown and listed[path].members and cls.__name__ != "Edges"  # its fields are the graph's
        if not any(f"{classes.get(base)}.{field}" in members for base in cls.__mro__)
    ]
    assert unlisted == []


def test_the_reference_lists_each_command_with_its_flags_and_no_others():
    rows = re.findall(r"^\| `([a-z]+(?: [a-z]+)?)\b([^`]*)`", page("cli.md").split("\n## ")[1], re.MULTILINE)
    assert {f"perdure {name}": {*re.findall(r"--[a-z-]+", usage)} for name, usage in rows} == {
        path: {flag for each in arguments for flag in surface.flags(each) if flag.startswith("--")}
        for path, arguments in surface.commands()
    }


def test_the_reference_lists_each_variable_and_no_other():
    assert {*re.findall(r"^\| `(PERDURE_\w+)`", page("settings.md"), re.MULTILINE)} == {*surface.variables()}


def test_the_reference_lists_each_route():
    def general(route):
        return re.sub(r"\{\w+\}|\b(ID|SESSION)\b|(?<=signals/)NAME", "*", route)

    listed = set(map(general, re.findall(r"^\| `((?:GET|POST) \S+)`", page("http.md"), re.MULTILINE)))
    paths = surface.routes()["paths"]
    assert {general(f"{method.upper()} {path}") for path in paths for method in paths[path]} <= listed


def test_the_app_and_the_examples_import_only_public_names():
    app = [*ROOT.glob("*.py"), *ROOT.glob("workflows/**/*.py"), *ROOT.glob("activities/**/*.py")]
    sources = {file: file.read_text() for file in app}
    for file in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        sources[file] = "\n".join(re.findall(r"^```python\n(.*?)^```", file.read_text(), re.M | re.S))
    public = {*surface.exported(), *surface.MODULES}
    private = [
        f"{file.relative_to(ROOT)}: {name}"
        for file, source in sources.items()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if (name := f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")).startswith("perdure.")
        and name not in public
    ]
    assert private == []


def test_declaring_an_agent_loads_no_sdk():
    heavy = {"temporalio", "sqlalchemy", "openai", "anthropic", "ollama", "mcp", "fastapi"}
    code = f"import sys; from perdure import Agent, Graph, tool; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
