"""Running a sweep on the workers of a pool. Hosts share nothing but the Prefect server."""
