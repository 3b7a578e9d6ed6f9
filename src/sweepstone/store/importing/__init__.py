"""Bringing earlier results into a store from a CSV file."""
