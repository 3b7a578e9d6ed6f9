"""Statistics, comparisons and regressions."""
