"""What is measured together, in which order and for how long. Nothing here starts a process."""
