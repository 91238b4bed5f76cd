"""Flips from files as people keep them, from pipes and from serial devices."""

from streams.files.columns import read_columns
from streams.files.reading import check_files, read_files, summarize_files

__all__ = ["check_files", "read_columns", "read_files", "summarize_files"]
