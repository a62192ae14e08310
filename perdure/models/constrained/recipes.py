"""Recipes: example requests, each with the tools that it takes."""

import re

from perdure.errors import DefinitionError

RECIPE = re.compile(r'^ *"(.+)" -> ([\w.-]+\??(?:, *[\w.-]+\??)*) *(?:\n|\Z)', re.MULTILINE)


def read_recipes(text: str) -> list[tuple[str, list[str]]]:
    """The request and the tools' names of each line that is a recipe."""
    return [(request, re.split(", *", names)) for request, names in RECIPE.findall(text)]


def as_recipes(text: str, owner: str) -> str:
    if rest := RECIPE.sub("", text).strip():
        raise DefinitionError(
            f'{owner}: each line of recipes= must look like "Where is my parcel?" -> list_orders, track. '
            f"This one does not: {rest.splitlines()[0]}"
        )
    return text
