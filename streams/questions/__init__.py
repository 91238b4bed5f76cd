"""The questions that people ask of coins, one to a module. Nothing here does any I/O."""
