"""Run `python -m benchmarks --help`."""
