# Every library and variant once, at a tiny size. It shows that they work here, not how fast they are.
name: smoke
matrix:
  framework:
    ["torch:all", jax, "rockpool:all", "snntorch:all", "sinabs:all", "norse:all", "spikingjelly:all", spyx]
  problem: [lif]
include:
  - {framework: [numpy, torch, jax, onnxruntime, "tensorflow:all"], problem: gemm}
  - {framework: ["tensorflow:all"], problem: conv2d}
  - {framework: [numba, jax, "jax:numba"], problem: halo_hist, precision: fp64}
  - {framework: ["brian2:all", brian2cuda], problem: cobahh, precision: fp64}
params:
  lif: {n: 64, steps: 20}
  gemm: {n: 64}
  conv2d: {size: 16, channels: 8}
  halo_hist: {n: 500}
  cobahh: {n: 1000, coupling: uncoupled}
measure:
  repeats: 1
  warmup: 0
  samples: 1
  threads: 1
  timeout_s: 1200
