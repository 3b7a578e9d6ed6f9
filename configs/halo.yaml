# halo_hist in its three forms. Each keeps the device busy for a minute, long enough to attach a profiler.
name: halo
matrix:
  framework: [jax, "jax:numba", numba]
  problem: [halo_hist]
  batch_size: [4]
  precision: [fp64]
params:
  halo_hist: {n: 8000000}  # so that a GPU spends a step computing, not launching kernels
measure:
  repeats: 1
  min_time_s: 60
