# Two versions of a small package. The `framework` and `environment` columns tell the rows apart.
name: package-versions
matrix:
  framework: [einsum-3.3, einsum-3.4]
  problem: chain
problems: [chain.py]
environments:
  einsum-3.3: {base: numpy, requirements: ["opt-einsum==3.3.0"]}
  einsum-3.4: {base: numpy, requirements: ["opt-einsum==3.4.0"]}
