# Deep-learning workloads in torch and JAX, at their default sizes. It is meant for a GPU. On a CPU, start
# with `--batch-size 1 --precision fp32`.
name: dense
matrix:
  framework: [torch, "torch:compile", "torch:cuda-graph", jax]
  problem: [gemm, conv2d, attention, lstm, resnet50, bert, decoder]
  batch_size: [1, 16]
  precision: [fp32, bf16]
params:
  conv2d: {mode: [inference, training]}
  attention: {mode: [inference, training]}
  lstm: {mode: [inference, training]}
  resnet50: {mode: [inference, training]}
  bert: {mode: [inference, training]}
measure:
  timeout_s: 1800  # compiling a training step can take minutes
