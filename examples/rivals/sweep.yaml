name: rivals
matrix: {framework: "python:all", problem: unique}
problems: [unique.py]
measure: {resolution: 5%}
