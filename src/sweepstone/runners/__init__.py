"""Starting, pausing and ending repeats in an environment, on a device that is held for them."""
