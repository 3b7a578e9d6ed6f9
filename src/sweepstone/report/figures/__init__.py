"""One figure of a run, drawn by Matplotlib with no window, browser or network."""
