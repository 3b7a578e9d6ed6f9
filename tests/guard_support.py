"""Measures the problems in guard_cases.py and label_cases.py, importing each framework once."""

from pathlib import Path

import pytest
from harness_support import measure_many


def each(cases):
    """Parametrize over `(frameworks, problem, how, ...)`, once for each of the frameworks."""
    flat = [(framework, *rest) for frameworks, *rest in cases for framework in frameworks.split()]
    return pytest.mark.parametrize("case", flat, ids=lambda case: "-".join(map(str, case[:3])))


class Outcomes:
    def __init__(self, file, *tables):
        """A case's `how` may end in `@precision`."""
        self.file, self.cases, self.found = (
            Path(__file__).with_name(file),
            [case for table in tables for case in table],
            {},
        )

    def __call__(self, framework, problem, how, *_):
        if framework not in self.found:
            keys = list(dict.fromkeys(case[1:3] for case in self.cases if framework in case[0].split()))
            requests = [self.request(framework, *key) for key in keys]
            self.found[framework] = dict(zip(keys, measure_many(requests), strict=True))
        return self.found[framework][problem, how]

    def request(self, framework, problem, how, **fields):
        how, _, precision = how.partition("@")
        return {
            "framework": framework,
            "problem": problem,
            "problem_file": self.file,
            "precision": precision or "fp32",
            "params": {"how": how},
            "measure": {"warmup": 0, "samples": 3},
            **fields,
        }

    def alone(self, framework, problem, how, **fields):
        return measure_many([self.request(framework, problem, how, **fields)])[0]
