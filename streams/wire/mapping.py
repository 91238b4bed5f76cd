"""Where an event's fields are, and which words mean heads and tails."""

import msgspec

from streams.core.errors import SettingError
from streams.core.events import HEAD, MAX_NAME_BYTES, TAIL

VOID = -1
"""A word that stands for no flip at all."""

STANDARD_MARK = b',"flipstream":1}'
"""Ends each event that we write ourselves, which is then read by the default mapping."""

ROLES = ("coin", "outcome", "flips", "bytes", "heads", "tails", "total", "boot", "seq")

_MAX_BYTES = 3500  # They are recorded beside Kafka's offsets, where 4,096 are allowed.
_DEFAULT_WORDS = {HEAD: ("h", "heads", "1", "true"), TAIL: ("t", "tails", "0", "false")}


class Mapping(msgspec.Struct, frozen=True, omit_defaults=True):
    """The reading options. Each is described where `streams.settings` declares it."""

    coin: str | None = None
    coin_field: str | None = None
    outcome_field: str | None = None
    heads_field: str | None = None
    tails_field: str | None = None
    flips_field: str | None = None
    boot_field: str | None = None
    seq_field: str | None = None
    events_field: str | None = None
    data_field: str | None = None
    coin_header: str | None = None
    heads: tuple[str, ...] = ()
    tails: tuple[str, ...] = ()
    void: tuple[str, ...] = ()

    def check(self) -> None:
        """Raise SettingError unless a decoder can be made from this."""
        if (
            self.coin is not None
            and not 0 < len(self.coin.encode(errors="replace")) <= MAX_NAME_BYTES
        ):
            raise SettingError(f"--coin must be a name of 1 to {MAX_NAME_BYTES} bytes")
        try:
            size = len(msgspec.json.encode(self))
        except UnicodeEncodeError:
            raise SettingError("the reading options must be UTF-8") from None
        if size > _MAX_BYTES:
            raise SettingError(f"the reading options may take {_MAX_BYTES:,} bytes in all")
        self.words()
        self.places()

    def chosen_paths(self) -> dict[str, str]:
        """The fields that the user has named, by role."""
        paths = {
            "coin": self.coin_field,
            "outcome": self.outcome_field,
            "heads": self.heads_field,
            "tails": self.tails_field,
            "total": self.flips_field,
            "boot": self.boot_field,
            "seq": self.seq_field,
        }
        chosen = {role: path for role, path in paths.items() if path is not None}
        for role, path in chosen.items():
            for other_role, other in chosen.items():
                if role != other_role and f"{other}.".startswith(f"{path}."):
                    raise SettingError(
                        f"the {role} field {path!r} and the {other_role} field {other!r} "
                        "overlap; give each a field of its own"
                    )
        if "total" in chosen and "tails" in chosen:
            raise SettingError("give --tails-field or --flips-field, not both")
        return chosen

    def paths(self) -> dict[str, str]:
        """The dotted path of each role. A role keeps its own name unless that is taken."""
        chosen = self.chosen_paths()
        unused = {path.split(".")[0] for path in chosen.values()} | {"total"}
        if "total" in chosen:
            unused |= {"tails", "flips"}
        if "outcome" in chosen or "heads" in chosen:
            # Whoever names the outcome's field has events of their own design, in which
            # "bytes" or "flips" may mean anything.
            unused |= {"outcome", "flips", "bytes"}
            if not chosen.keys() & {"heads", "tails", "total"}:
                unused |= {"heads", "tails"}
        return {role: role for role in ROLES if role not in unused} | chosen

    def places(self) -> list[tuple[str, str]]:
        """Each role with each path where it may stand. Of two that are filled, the later wins."""
        paths = self.paths().items()
        if self.data_field is None:
            return list(paths)
        inside = f"{self.data_field}."
        outer = [(role, path) for role, path in paths if not f"{path}.".startswith(inside)]
        return [*outer, *((role, inside + path.removeprefix(inside)) for role, path in paths)]

    def words(self) -> dict[str, int]:
        """HEAD, TAIL or VOID for each word, in lower case."""
        given = {HEAD: self.heads, TAIL: self.tails, VOID: self.void}
        chosen: dict[str, int] = {}
        for side, words in given.items():
            for word in words:
                if chosen.setdefault(word.casefold(), side) != side:
                    raise SettingError(
                        f"the word {word!r} is given to more than one of --heads, --tails, --void"
                    )
        kept = (side for side in _DEFAULT_WORDS if not given[side])
        return {word: side for side in kept for word in _DEFAULT_WORDS[side]} | chosen
