"""Exact cosine neighbours of users and of items."""
