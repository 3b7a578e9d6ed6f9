"""The dense problems in torch. These modules are imported only inside a cell."""
