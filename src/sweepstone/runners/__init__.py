"""Starting a framework's environment, and measuring cells in it."""
