"""The `flipstream` command. Each command imports what it needs only when it runs."""

from streams.cli import check, look, operate, serve, simulate
from streams.cli.base import main

__all__ = ["check", "look", "main", "operate", "serve", "simulate"]
