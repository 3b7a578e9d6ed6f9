# Two versions of torch, side by side. The older one is a further download of several gigabytes.
name: torch-versions
matrix:
  framework: [torch, torch-old]
  problem: gemm
params:
  gemm: {n: 512}
environments:
  torch-old: {base: torch, requirements: ["torch==2.13.0"]}
