"""Which column plays which role: by its name, or as the options say."""

import re
from collections.abc import Sequence

from streams.wire.mapping import Mapping
from streams.wire.syntax import Unreadable, shown

Columns = dict[str, int]
"""For each role, the number of its column, from zero."""

STRING_NAMES = ("flips", "sequence", "outcomes", "results", "tosses", "bits")
_OBVIOUS = {
    "coin": ("coin", "coinid", "coinname", "device", "deviceid", "devicename"),
    "outcome": ("outcome", "result", "side", "face", "landed", "flip", "toss", "bit"),
    "heads": ("heads", "nheads", "numheads", "headcount", "headscount"),
    "tails": ("tails", "ntails", "numtails", "tailcount", "tailscount"),
    "total": ("flips", "tosses", "total", "trials", "n", "nflips", "numflips", "totalflips"),
    "boot": ("boot",),
    "seq": ("seq",),
}
# "flip" and "toss" often head the flip's number, so they give way to any other name.
WEAK_NAMES = ("flip", "toss", "bit")
_OPTIONS = {"total": "--flips-field", "start": "--same-side"}


def plain(name: str) -> str:
    """A name without its letter case, spaces and joining marks."""
    return re.sub(r"[\s_#-]+", "", name.casefold())


def option_for(role: str) -> str:
    return _OPTIONS.get(role, f"--{role}-field")


def is_numbered(field: str) -> bool:
    return field.isascii() and field.isdigit() and int(field) > 0


def find_column(names: Sequence[str], field: str, option: str) -> int | None:
    """The column that the user means by a name, or by a number from 1."""
    if is_numbered(field):
        return int(field) - 1
    found = [n for n, name in enumerate(names) if name == field]
    found = found or [n for n, name in enumerate(names) if name and plain(name) == plain(field)]
    return _only(found, names, option)


def obvious_column(names: Sequence[str], role: str, taken: Sequence[int] = ()) -> int | None:
    words = _OBVIOUS[role]
    ranks = [words[:1], [word for word in words if word not in WEAK_NAMES]]
    if role == "outcome":
        ranks += [STRING_NAMES, WEAK_NAMES]
    for rank in ranks:
        if found := [n for n, name in enumerate(names) if plain(name) in rank and n not in taken]:
            return _only(found, names, option_for(role))
    return None


def locate_roles(names: Sequence[str], mapping: Mapping, start: str | None) -> Columns | None:
    """None if these names are not the header of a table of flips."""
    columns: Columns = {}
    for role, field in (mapping.chosen_paths() | ({"start": start} if start else {})).items():
        if (column := find_column(names, field, option_for(role))) is None:
            return None
        columns[role] = column

    def add(role: str) -> bool:
        if role not in columns:
            column = obvious_column(names, role, list(columns.values()))
            columns.update({} if column is None else {role: column})
        return role in columns

    wants_counts = bool(columns.keys() & {"heads", "tails", "total"})
    if "outcome" not in columns or wants_counts:
        if add("heads") and ("total" in columns or add("tails") or add("total")):
            if not wants_counts and "outcome" in map(plain, names):
                raise Unreadable(
                    "several_outcomes",
                    "it has both outcomes and counts; choose with --outcome-field or --heads-field",
                )
        elif wants_counts or "heads" in columns or not add("outcome"):
            return None
    add("coin")
    if not all([add("boot"), add("seq")]):
        columns.pop("boot", None)
        columns.pop("seq", None)
    return columns


def _only(found: list[int], names: Sequence[str], option: str) -> int | None:
    if len(found) > 1:
        rivals = " or ".join(f"{n + 1} {shown(names[n])}" for n in found)
        raise Unreadable(
            "wrong_shape", f"the column could be {rivals}; choose, as in {option} {found[0] + 1}"
        )
    return found[0] if found else None
