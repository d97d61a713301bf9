"""Distributed stages: tasks over blocks of ratings, run by a `Cluster`."""
