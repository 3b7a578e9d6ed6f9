name: gram
matrix: {framework: numpy, problem: gram, batch_size: [16, 64]}
problems: [gram.py]
