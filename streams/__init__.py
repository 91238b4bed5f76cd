"""flipstream knows, live, how biased every coin in a fleet is."""
