"""All that Perdure promises to keep, as facts. `python -m tests.surface` writes them to public.txt.

docs/reference/api.md says which members and constructors are public; the facts about them come from the code.
"""

import contextlib
import dataclasses
import inspect
import io
import re
import sys
import typing
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from tests.annotations import annotations, is_within

ROOT = Path(__file__).parent.parent
SNAPSHOT = Path(__file__).with_name("public.txt")
REFRESH = "python -m tests.surface"
MODULES = (
    "perdure",
    *(f"perdure.{name}" for name in ("errors", "messages", "models", "toolkits", "http", "testing", "cli")),
    "perdure.temporal",
    "perdure.updates",
)
REQUIRED = "required"


class Entry(NamedTuple):
    is_callable: bool
    is_subclassed: bool
    members: list[str]


def reference():
    """The names in the tables of docs/reference/api.md, each with its module."""
    entries = {}
    for section in (ROOT / "docs/reference/api.md").read_text().split("\n## ")[1:]:
        module = section.split("`")[1]
        for names, about, members in re.findall(r"^\| (`.*?) \|(.*)\|(.*)\|$", section, re.MULTILINE):
            for name, call in re.findall(r"`(\w+)(\(?)", names):
                entries[f"{module}.{name}"] = Entry(
                    bool(call), "subclass it" in about, re.findall(r"`(\w+)", members)
                )
    return entries


def exported():
    modules = map(import_module, MODULES)
    return {f"{each.__name__}.{name}": getattr(each, name) for each in modules for name in each.__all__}


def python_facts():
    values, listed = exported(), reference()
    homes = {id(values[path]): path for path in listed if path in values}
    for path, value in values.items():
        if path not in listed:
            yield path, f"same as {homes.get(id(value))}"
            continue
        yield path, "class" if inspect.isclass(value) else "name"
        yield from literal_facts(path, value)
        members = listed[path].members
        if inspect.isclass(value):
            bases = [homes[id(base)] for base in value.__mro__[1:] if id(base) in homes]
            yield from ((f"{path} is a {base}", "base") for base in bases)
            yield from member_facts(path, value, listed[path])
            members = members + [member for base in bases for member in listed[base].members]
        if listed[path].is_callable:
            found = constructor(value, members)
            yield from parameter_facts(path, found)
            yield from type_facts(path, value, found)


def literal_facts(path, annotation):
    if typing.get_origin(annotation) is typing.Literal:
        yield from ((f"{path} may be {each}", "value") for each in typing.get_args(annotation))


def fields(cls):
    """The fields of a pydantic model or a dataclass, each with whether its repr shows it."""
    if issubclass(cls, BaseModel):
        return {name: field.repr and not field.exclude for name, field in cls.model_fields.items()}
    return {f.name: f.repr for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}


def member_facts(path, cls, entry):
    """A member that the class lacks gives no fact."""
    abstract = getattr(cls, "__abstractmethods__", ()) if entry.is_subclassed else ()
    assigned = {name for base in cls.__mro__ for name in names_in(base)}
    for name in {*entry.members, *abstract}:
        member = getattr(cls, name, None) if name not in fields(cls) else None
        if inspect.isfunction(member) or inspect.ismethod(member):
            is_awaited = inspect.iscoroutinefunction(member)
            need = f", {REQUIRED}" if name in abstract else ""
            yield f"{path}.{name}", f"{'async ' * is_awaited}method{need}"
            yield from parameter_facts(f"{path}.{name}", parameters(member))
            yield from type_facts(f"{path}.{name}", member, parameters(member))
        elif name in fields(cls) or name in assigned or hasattr(cls, name):
            yield f"{path}.{name}", "attribute"
            if issubclass(cls, BaseModel) and name in cls.model_fields:
                yield from literal_facts(f"{path}.{name}", cls.model_fields[name].annotation)


def names_in(cls):
    code = getattr(inspect.unwrap(vars(cls).get("__init__")), "__code__", None)
    return (*inspect.get_annotations(cls), *(code.co_names if code else ()))


def constructor(value, members):
    if not inspect.isclass(value):
        return parameters(value if inspect.isfunction(value) else value.__call__)
    if issubclass(value, BaseModel):
        found = {
            name: ("keyword", REQUIRED if field.is_required() else default(field.default))
            for name, field in value.model_fields.items()
        }
    else:
        inits = filter(inspect.isfunction, (vars(base).get("__init__") for base in value.__mro__))
        found = parameters(next(inits, lambda: None))
        while "**" in found and (init := next(inits, None)):  # they go on to a base class
            del found["**"]
            found = parameters(init) | found
    hidden = fields(value).keys() - members
    return {name: fact for name, fact in found.items() if name not in hidden or fact[1] == REQUIRED}


def parameters(function):
    """Each one's kind and default. Keywords that `**options` takes come from overloads and TypedDicts."""
    function, found = inspect.unwrap(function), {}
    for form in (function, *typing.get_overloads(function)):
        given = [each for each in inspect.signature(form).parameters.values() if each.name != "self"]
        for position, each in enumerate(given, 1):
            if options := re.search(r"Unpack\[(?:.*\.)?(\w+)\]", str(each.annotation)):
                names = function.__globals__[options[1]].__annotations__
                found = dict.fromkeys(names, ("keyword", "optional")) | found
            elif form is not function:
                if each.kind is each.KEYWORD_ONLY:
                    found.setdefault(each.name, ("keyword", "optional"))
            elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found["*" if each.kind is each.VAR_POSITIONAL else "**"] = ("any number", "optional")
            else:
                kind = "keyword" if each.kind is each.KEYWORD_ONLY else f"position {position}"
                name = f"#{position}" if each.kind is each.POSITIONAL_ONLY else each.name
                found[name] = (kind, default(each.default))
    return found


def default(value):
    if value is inspect.Parameter.empty:
        return REQUIRED
    is_plain = isinstance(value, str | int | float | tuple | None)
    return f"default {value!r}" if is_plain else "optional"


def parameter_facts(path, found):
    return ((f"{path}({name})", ", ".join(fact)) for name, fact in found.items())


def type_facts(path, value, public):
    """The annotations of its public parameters, and of what it returns."""
    for name, text in annotations(value).items():
        if name == "return":
            yield f"{path} returns", text
        elif name in public:
            yield f"{path}({name}) takes", text


def commands(app=None, path="perdure"):
    """Each command, with its arguments and flags."""
    from perdure.cli import _commands

    app = app or _commands()
    for name in app:
        if not name.startswith("-"):
            if app[name].default_command:
                yield f"{path} {name}", list(app[name].assemble_argument_collection())
            yield from commands(app[name], f"{path} {name}")


def flags(argument):
    """Without the negative forms, which the CLI turns off."""
    return [name for name in argument.names if not name.startswith(("--no-", "--empty-"))]


def command_facts():
    from perdure.cli import main
    from perdure.cli.invocation import Exit

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["--help"])
    yield from ((f"$ perdure({flag})", "option") for flag in re.findall(r"--[a-z]+", printed.getvalue()))
    yield from ((f"$ exit code {code.value}", code.name.lower()) for code in Exit)
    for path, arguments in commands():
        yield f"$ {path}", "command"
        for each in arguments:
            need = (
                REQUIRED if each.required else default(each.field_info.default).replace(REQUIRED, "optional")
            )
            for name in flags(each):
                kind = "flag" if each.is_flag() else "takes a value" if name[0] == "-" else "argument"
                yield f"$ {path}({name if name[0] == '-' else f'#{each.index + 1}'})", f"{kind}, {need}"


def variables():
    """Each PERDURE_ variable that the library reads, with its default where a model of settings has it."""
    from perdure import Settings
    from perdure.http import BearerJWT, Limits
    from perdure.models.roles import ROLES

    source = "".join(file.read_text() for file in (ROOT / "perdure").rglob("*.py"))
    named = {*re.findall(r'"(PERDURE_[A-Z_]*[A-Z])"', source)} - {"PERDURE_DAEMON"}  # a mark on its processes
    named |= {f"PERDURE_MODEL_{role.upper()}" for role in ROLES}
    named |= {f"PERDURE_JWT_{name.upper()}" for name in fields(BearerJWT)}
    return dict.fromkeys(named, "optional") | {
        f"{model.model_config['env_prefix']}{name.upper()}": f"default {field.default}"
        for model in (Settings, Limits)
        for name, field in model.model_fields.items()
    }


def routes():
    """The OpenAPI document of an app whose one agent is called NAME."""
    from perdure import Agent, App
    from perdure.http import Api

    return Api(App([Agent("NAME")])).server().openapi()


def route_facts():
    document = routes()

    def properties(part):
        schema = part.get("content", {}).get("application/json", {}).get("schema", {})
        name = schema.get("items", schema).get("$ref", "").rpartition("/")[2]
        schema = document["components"]["schemas"].get(name, {})
        return {name: name in schema.get("required", ()) for name in schema.get("properties", ())}

    for path, methods in document["paths"].items():
        for method, route in methods.items():
            name = f"{method.upper()} {path}"
            yield name, "route"
            taken = {f"{each['in']} {each['name']}": each["required"] for each in route.get("parameters", ())}
            taken |= {f"body {key}": need for key, need in properties(route.get("requestBody", {})).items()}
            yield from ((f"{name}({key})", REQUIRED if need else "optional") for key, need in taken.items())
            for status, response in route["responses"].items():
                if status.startswith("2"):
                    yield from ((f"{name} gives {key}", status) for key in properties(response))


def current():
    return dict(sorted([*python_facts(), *command_facts(), *variables().items(), *route_facts()]))


def pinned():
    return dict(line.split(": ", 1) for line in SNAPSHOT.read_text().splitlines())


def has_keywords(facts, path):
    """Then its `**` only passed those on, and each has a fact of its own."""
    return any(name.startswith(f"{path}(") and fact.startswith("keyword") for name, fact in facts.items())


def is_compatible(name, was, now):
    if name.endswith(" takes"):
        return is_within(was, now)
    if name.endswith(" returns"):
        return is_within(was, now) or is_within(now, was)
    if was.endswith(", optional"):  # its default may become known
        return now.startswith(was.replace("optional", "default "))
    return was.endswith(REQUIRED) and now.startswith(was.removesuffix(REQUIRED))


def breaks(old, new):
    """The changes that would break someone who relies on the `old` facts."""
    for name, was in old.items():
        if name not in new:
            if not (name.endswith("(**)") and has_keywords(old, name.removesuffix("(**)"))):
                yield f"{name} is gone"
        elif new[name] != was and not is_compatible(name, was, new[name]):
            yield f"{name} was '{was}', and is now '{new[name]}'"
    for name in new.keys() - old.keys():
        owner = name.partition("(")[0] if "(" in name else name.rpartition(".")[0]
        if new[name].endswith(REQUIRED) and owner in old:
            yield f"{name} is new and required"


if __name__ == "__main__":
    facts = current()
    if "--force" not in sys.argv and (broken := list(breaks(pinned(), facts))):
        sys.exit(
            "\n".join([*broken, "These would break users. Put them back; before a release, use --force."])
        )
    SNAPSHOT.write_text("".join(f"{name}: {fact}\n" for name, fact in facts.items()))
