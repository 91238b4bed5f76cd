"""The processor with no broker: one process, and its state in SQLite."""
