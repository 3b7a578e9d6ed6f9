"""The dense problems in JAX. These modules are imported only inside a cell."""
