"""Artificial Core Users: clusters of users, their dense rows, and their personas."""
