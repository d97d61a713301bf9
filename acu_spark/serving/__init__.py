"""Predictions and lists for many users at once."""
