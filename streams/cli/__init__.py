"""The `flipstream` command. Each command imports what it needs only when it runs."""

from streams.cli import analyze, check, look, operate, send, serve, simulate
from streams.cli.base import main

__all__ = ["analyze", "check", "look", "main", "operate", "send", "serve", "simulate"]
