"""The parts of the Python API that are no question. `streams` exports them."""
