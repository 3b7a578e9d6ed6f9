name: mlp
matrix:
  framework: torch
  problem: mlp
  precision: [fp32, bf16]
problems: [mlp.py]
