# A night's work for one GPU, to catch regressions. Register it with: sweepstone deploy nightly
name: nightly
matrix:
  framework: [torch, "torch:compile", jax]
  problem: [gemm, conv2d, attention, lstm, resnet50, bert, decoder]
  batch_size: [1, 16]
  precision: [fp32, bf16]
include:
  - framework: [torch, "torch:fused", jax, rockpool, "rockpool:jax", snntorch, sinabs, norse, spikingjelly, spyx]
    problem: lif
  - {framework: [numba, jax], problem: halo_hist, precision: fp64}
  - {framework: [brian2, brian2cuda], problem: [cuba, cobahh, brunel_hakim], precision: fp64}
params:
  gemm: {n: [1024, 4096]}
  lif: {n: 2048}
runner: docker
measure:
  repeats: 3
  min_time_s: 1
  timeout_s: 1200
schedule: {cron: "0 2 * * *", timezone: UTC}
