"""Vary a load, a constant or the jaw itself, and follow the results."""
