"""Locks, virtual environments and images. `preparing.py` is the one way to get any of them ready."""
