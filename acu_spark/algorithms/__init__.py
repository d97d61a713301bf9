"""Algorithms on NumPy or CuPy arrays. Nothing here knows of Spark or of files."""
