import pytest

from perdure import Agent
from perdure.errors import DefinitionError, ToolError
from perdure.testing import ScriptedModel, call
from perdure.toolkits import Skills


@pytest.fixture
def folder(tmp_path):
    skill = tmp_path / "skills/refunds"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text(
        "---\nname: refunds\ndescription: How to refund.\n---\nAsk for the receipt."
    )
    (skill / "limits.md").write_text("At most 50.")
    (skill / ".env").write_text("KEY=1")
    (tmp_path / "outside.md").write_text("Not for models.")
    (skill / "link.md").symlink_to(tmp_path / "outside.md")
    return skill.parent


def test_a_skill_is_listed_and_then_read_on_demand(perdure, folder):
    model = ScriptedModel(
        call("read_skill", name="refunds"), call("read_skill", name="refunds", path="limits.md"), "ok"
    )
    perdure.run(Agent("a", tools=[Skills(folder)]), "go", model)
    first, second, third = map(repr, model.requests)
    assert "refunds: How to refund." in first
    assert "receipt" not in first
    assert "receipt" in second
    assert "limits.md" in second
    assert "At most 50." in third


def test_no_file_outside_the_skill_is_read(folder):
    (read,) = Skills(folder / "refunds")
    for path in (
        "../../outside.md",
        str(folder.parent / "outside.md"),
        "link.md",
        ".env",
        "a\x00",
        ".",
        "x" * 300,
    ):
        with pytest.raises(ToolError):
            read("refunds", path)


def test_an_invalid_folder_is_refused_with_the_cause(folder):
    with pytest.raises(DefinitionError, match="has no SKILL"):
        Skills(folder / "missing")
    main = (folder / "refunds").rename(folder / "other") / "SKILL.md"
    with pytest.raises(DefinitionError, match="must match skill name"):
        Skills(folder)
    main.unlink()
    main.symlink_to(folder.parent / "outside.md")
    with pytest.raises(DefinitionError, match="outside"):
        Skills(folder)
