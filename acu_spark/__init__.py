"""Core users and Artificial Core Users for ratings tables."""
