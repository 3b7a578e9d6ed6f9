"""The `sweepstone` command."""

from sweepstone.cli.app import main

__all__ = ["main"]
