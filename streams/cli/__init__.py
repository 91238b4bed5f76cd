"""The `flipstream` command. Each command imports what it needs only when it runs."""

from streams.cli import (  # noqa: F401 - Importing a module declares its commands.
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

__all__ = ["main"]
