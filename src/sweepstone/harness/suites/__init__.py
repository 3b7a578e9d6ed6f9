"""Benchmarks that were written for other tools. Each format's module imports its tool only in a cell."""
