"""Blocks as DataFrames, with the sessions, named stages, writers and catalog around them."""
