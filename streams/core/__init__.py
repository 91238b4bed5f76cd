"""Counts and statistics. Nothing here does I/O or reads a clock."""
