name: compress
matrix: {framework: command, problem: compress}
commands:
  compress: [gzip, -c, "-{level}", numbers.txt]
params:
  compress: {level: [1, 9]}
files: [numbers.txt]
