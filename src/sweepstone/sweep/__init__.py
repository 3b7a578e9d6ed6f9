"""From a sweep file and options to the cells that it means."""
