"""Bringing earlier results into a store. A file for each format reads rows, and `importer` adds them."""
