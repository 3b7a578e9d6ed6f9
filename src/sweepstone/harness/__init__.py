"""What runs inside a cell. It needs the standard library, NumPy and the cell's framework."""
