"""The `flipstream` command. Each command imports what it needs only when it runs."""

from streams.cli import (
    analyze,
    beyond,
    check,
    look,
    maintain,
    operate,
    questions,
    send,
    serve,
    simulate,
)
from streams.cli.base import main

__all__ = [
    "analyze", "beyond", "check", "look", "main", "maintain", "operate", "questions", "send", "serve",
    "simulate",
]  # fmt: skip
