"""Finding a Prefect server, and starting one."""
