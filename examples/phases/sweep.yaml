name: phases
matrix: {framework: numpy, problem: low_pass}
problems: [low_pass.py]
