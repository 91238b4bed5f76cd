"""The `flipstream` command. Each command imports what it needs only when it runs."""

from streams.cli import check, feed, look, serve
from streams.cli.base import main

__all__ = ["check", "feed", "look", "main", "serve"]
