"""What the host sees while a cell runs: devices, energy, and reasons to doubt a time."""
