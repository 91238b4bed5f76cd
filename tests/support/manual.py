"""The manual's examples, so that tests run what readers see."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    text = (DOCS / page).read_text()
    return re.search(rf"(?ms)^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", text)[1]


def example(page, heading, language):
    """The first block in that language under the heading."""
    return re.search(rf"(?ms)^```{language}\n(.*?)^```$", section(page, heading))[1]


def table(page, heading):
    """The cells of the table under the heading, without its head and without backticks."""
    rows = re.findall(r"(?m)^\|(.*)\|$", section(page, heading))[2:]
    return [[cell.strip().replace("`", "") for cell in row.split("|")] for row in rows]
