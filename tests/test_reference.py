"""The manual's lists agree with the code. Run as a module, it writes the table of settings."""

import re
from pathlib import Path

import pytest

from streams.cli import main
from streams.core.events import REASONS
from streams.core.summary import Summary
from streams.settings import OPTIONS, option_name

ROOT = Path(__file__).parent.parent
SETTINGS = ROOT / "docs" / "settings.md"
HEADING = "| Option | Meaning |\n|---|---|\n"


def table():
    helps = {
        p.name: getattr(p, "help", None)
        for c in main.commands.values()
        for p in c.params
        if p.opts[0][0] == "-"
    }
    return "".join(
        f"| `{option_name(name)} {option.metavar}` | {' '.join(helps[name].split())} |\n"
        for name, option in OPTIONS.items()
    )


def test_the_table_of_settings_is_current():
    assert SETTINGS.read_text("utf-8").partition(HEADING)[2] == table()


@pytest.mark.parametrize(
    ("page", "names"), [("events.md", REASONS), ("summaries.md", Summary.__struct_fields__)]
)
def test_every_reason_and_field_is_explained(page, names):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_link_in_the_manual_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


if __name__ == "__main__":
    SETTINGS.write_text(
        SETTINGS.read_text("utf-8").partition(HEADING)[0] + HEADING + table(), "utf-8"
    )
