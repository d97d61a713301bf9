"""Segments: a few groups of ACUs, for people to plan around."""
