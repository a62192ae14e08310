"""Agent Skills: folders of instructions that a model reads when it needs them."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from perdure.agents.tools import BaseTool, Tool
from perdure.errors import DefinitionError, ToolError, missing_extra
from perdure.toolkits.workspace import Workspace

_FILE_LIMIT = 256_000
_LISTED_FILES = 100


class Skills:
    """A model sees each skill's name and description, and loads the rest with `read_skill`."""

    def __init__(self, folder: str | Path, *, trusted: bool = False) -> None:
        """`folder` is one skill's folder, or holds one folder for each skill."""
        try:
            import skills_ref
        except ImportError:
            raise missing_extra("Skills", "skills") from None
        top = Path(folder).expanduser().absolute()
        candidates = [top] if skills_ref.find_skill_md(top) else sorted(top.glob("[!.]*/"))
        self._workspace = Workspace(top)
        self._skills: dict[str, Path] = {}  # each SKILL.md
        lines = []
        for each in candidates:
            if (main := skills_ref.find_skill_md(each)) is None:
                continue
            try:
                self._read(each.resolve(), main.name)
                problems = skills_ref.validate(each)
            except ToolError as error:
                problems = [str(error)]
            if problems:
                raise DefinitionError(f"The skill in {each} is invalid: {'; '.join(problems)}")
            skill = skills_ref.read_properties(each)
            self._skills[skill.name] = each.resolve() / main.name
            lines.append(f"- {skill.name}: {' '.join(skill.description.split())}")
        if not lines:
            raise DefinitionError(f"{top} has no SKILL.md, and no folder that has one.")
        purpose = "Read a skill's instructions, or one of its files. Do so before a task that a skill covers."
        schema = {
            "type": "object",
            "properties": {
                "name": {"type": "string", "enum": list(self._skills)},
                "path": {"type": "string", "description": "A file of the skill. Leave it out at first."},
            },
            "required": ["name"],
        }
        description = "\n".join([purpose, *lines])
        self._tool = Tool.from_schema("read_skill", description, schema, self._read_skill, trusted=trusted)

    def __iter__(self) -> Iterator[BaseTool]:
        yield self._tool

    def _read_skill(self, name: str, path: str = "") -> str:
        main = self._skills[name]
        if path:
            return self._read(main.parent, path)
        files = (each for each in self._workspace.walk(main.parent) if each != main)
        listed = "\n".join(os.path.relpath(each, main.parent) for each in islice(files, _LISTED_FILES))
        text = self._read(main.parent, main.name)
        return f"{text}\n\nThe skill's other files:\n{listed}" if listed else text

    def _read(self, root: Path, path: str) -> str:
        try:
            file = self._workspace.resolve(root, path)
            if not file.is_file():
                raise ToolError(f"The skill has no file {path}.")
            if file.stat().st_size > _FILE_LIMIT:
                raise ToolError(f"{path} is past the limit of {_FILE_LIMIT:,} bytes.")
            return file.read_text("utf-8")
        except UnicodeDecodeError:
            raise ToolError(f"{path} is not UTF-8 text.") from None
        except OSError as error:
            raise ToolError(f"{path} cannot be read: {error.strerror}.") from None
