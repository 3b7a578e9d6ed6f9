"""Measuring a run elsewhere, in shards. A cluster starts them: a pool of Prefect's, or Slurm."""
