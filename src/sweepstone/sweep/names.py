"""The frameworks, problems and precisions that a sweep can name."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweepstone.errors import unknown_name
from sweepstone.harness.catalog import builtin_problems
from sweepstone.harness.cell import PRECISIONS
from sweepstone.harness.frameworks import builtin_frameworks, framework_named
from sweepstone.harness.problem import Problem
from sweepstone.sweep import scalars
from sweepstone.sweep.model import Environment
from sweepstone.sweep.nodes import Node, shorten

_PRECISION_ALIASES = {
    alias: precision
    for precision, aliases in {
        "fp64": "float64 f64 double",
        "fp32": "float32 f32 single",
        "tf32": "tensorfloat32",
        "fp16": "float16 f16 half",
        "bf16": "bfloat16",
        "mixed": "amp",
    }.items()
    for alias in aliases.split()
}


class Target(NamedTuple):
    """One variant of one framework."""

    framework: str
    variant: str
    base: str

    @property
    def label(self) -> str:
        is_default = self.variant == framework_named(self.base).default_variant
        return self.framework if is_default else f"{self.framework}:{self.variant}"


@dataclass(eq=False)
class KnownProblem:
    problem: Problem
    defaults: dict[str, Any]
    #: The names that a sweep may set. A command's have no defaults.
    parameters: list[str]
    #: The user's file that defines it.
    file: str | None = None
    #: A command's arguments, with their placeholders.
    command: list[Node] | None = None

    @property
    def name(self) -> str:
        return self.problem.name


def _builtin_environments() -> dict[str, Environment]:
    return {name: Environment(name, name) for name in builtin_frameworks()}


def _builtin_problems() -> dict[str, KnownProblem]:
    return {n: KnownProblem(p, p.fill_params({}), list(p.params)) for n, p in builtin_problems().items()}


def framework_aliases() -> dict[str, str]:
    return {alias: name for name, framework in builtin_frameworks().items() for alias in framework.aliases}


@dataclass
class Names:
    """What is built in, and what the sweep adds."""

    environments: dict[str, Environment] = field(default_factory=_builtin_environments)
    problems: dict[str, KnownProblem] = field(default_factory=_builtin_problems)

    def targets(self, node: Node, *, any_variant: bool = False) -> list[Target]:
        """An axis of frameworks. A name alone means its default variant, or with `any_variant` each one."""
        found = []
        for item in scalars.axis(node, "framework"):
            if isinstance(item.value, dict) and len(item.value) == 1:
                raise item.error("write a variant with no space after the colon, as in torch:compile")
            given, colon, variant = scalars.text(item, "a framework").partition(":")
            name = scalars.choice(
                Node(given, item.place), "framework", self.environments, framework_aliases()
            )
            base = self.environments[name].base
            variants = list(framework_named(base).variants)
            variant = variant.strip().lower().replace("_", "-")
            if variant == "all" or (any_variant and not colon):
                chosen = variants
            elif not colon or (variant == "default" and variant not in variants):
                chosen = variants[:1]
            elif not (chosen := [v for v in variants if v.replace("_", "-") == variant]):
                raise item.error(unknown_name(f"{name} variant", shorten(variant), [*variants, "all"]))
            found += [Target(name, each, base) for each in chosen]
        return list(dict.fromkeys(found))

    def problem(self, node: Node) -> KnownProblem:
        return self.problems[scalars.choice(node, "problem", self.problems)]

    def problem_axis(self, node: Node) -> list[KnownProblem]:
        return list(dict.fromkeys(map(self.problem, scalars.axis(node, "problem"))))


def precisions(node: Node) -> list[str]:
    items = scalars.axis(node, "precision")
    return list(dict.fromkeys(scalars.choice(i, "precision", PRECISIONS, _PRECISION_ALIASES) for i in items))


def batch_sizes(node: Node) -> list[int]:
    items = scalars.axis(node, "batch_size")
    scalars.refuse_thousands(items)
    return list(dict.fromkeys(scalars.whole(item, "batch_size", 1) for item in items))
