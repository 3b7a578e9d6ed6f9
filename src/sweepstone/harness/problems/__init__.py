"""The built-in problems. The host imports these modules too, so frameworks are imported inside `build`."""
