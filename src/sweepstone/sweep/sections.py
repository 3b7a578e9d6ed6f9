"""The parts of a sweep that say how and where its cells run."""

import os
import re
import shutil
import zoneinfo
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from sweepstone.errors import unknown_name
from sweepstone.harness.frameworks import builtin_frameworks
from sweepstone.sweep import scalars
from sweepstone.sweep.model import Environment, Schedule, Settings
from sweepstone.sweep.names import framework_aliases
from sweepstone.sweep.nodes import Node, shorten


def _count_or_auto(node: Node, what: str, least: int) -> int | str:
    if isinstance(node.value, str) and node.value.strip().lower() == "auto":
        return "auto"
    return scalars.whole(node, what, least, alternative="`auto` or ")


def _threads(node: Node) -> int | None:
    return None if _count_or_auto(node, "threads", 1) == "auto" else scalars.whole(node, "threads", 1, 4096)


def _repeats(node: Node) -> int | str:
    return (
        "auto" if _count_or_auto(node, "repeats", 1) == "auto" else scalars.whole(node, "repeats", 1, 10_000)
    )


def _resolution(node: Node) -> float:
    text = scalars.spelling(node.value).strip() if node.is_scalar else ""
    number = scalars.number_in(text.removesuffix("%"))
    # A bare 0.5 or 2 was meant as a percentage.
    if number is None or not 0 < (share := number / 100 if text.endswith("%") else number) <= 0.25:
        raise node.expected("resolution", "a percentage above 0 and up to 25%, such as 1% or 0.5%")
    return share


MEASURE: dict[str, Callable[[Node], Any]] = {
    "repeats": _repeats,
    "warmup": lambda node: _count_or_auto(node, "warmup", 0),
    "samples": lambda node: _count_or_auto(node, "samples", 1),
    "min_time_s": lambda node: scalars.seconds(node, "min_time_s", zero=True),
    "timeout_s": lambda node: scalars.seconds(node, "timeout_s", zero=False),
    "threads": _threads,
    "memory_limit": lambda node: scalars.size_bytes(node, "memory_limit"),
    "isolation": lambda node: scalars.choice(node, "isolation", ("fork", "spawn")),
    "seed": lambda node: scalars.whole(node, "seed", 0, 2**32 - 1),
    "profile": lambda node: scalars.boolean(node, "profile"),
    "pairing": lambda node: scalars.choice(node, "pairing", ("auto", "turns", "rounds", "none")),
    "resolution": _resolution,
    "budget_s": lambda node: scalars.seconds(node, "budget_s", zero=False),
}

_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def read_settings(node: Node, options: Mapping[str, Node]) -> Settings:
    written = node.fields("measure", list(MEASURE))
    given = [*written.items(), *((key, options[key]) for key in MEASURE if key in options)]
    return Settings(**{key: MEASURE[key](value) for key, value in given})


def read_schedule(node: Node) -> Schedule | None:
    if node.is_null:
        return None
    fields = {"cron": node} if node.is_scalar else node.fields("schedule", ("cron", "timezone"))
    if not fields:
        return None
    if "cron" not in fields:
        raise node.error('a schedule needs `cron`, such as "0 2 * * *"')
    timezone = _timezone(fields["timezone"]) if "timezone" in fields else "UTC"
    return Schedule(read_cron(fields["cron"]), timezone)


def read_cron(node: Node) -> str:
    from cronsim import CronSim, CronSimError

    cron = " ".join(scalars.text(node, "cron").split())
    cron = _CRON_NAMES.get(cron.lower(), cron)
    if len(cron.split()) != 5:
        raise node.expected("cron", 'five fields (minute, hour, day, month, weekday), such as "0 2 * * *"')
    try:
        next(CronSim(cron, datetime(2000, 1, 1)))
    except (CronSimError, ValueError) as error:
        raise node.error(
            f"the cron expression {shorten(cron)!r} is not valid: {str(error).lower()}"
        ) from None
    except StopIteration:
        raise node.error(f"the cron expression {shorten(cron)!r} names a time that never comes") from None
    return cron


def _timezone(node: Node) -> str:
    name = scalars.text(node, "timezone")
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if name.lower() in zones:
        return zones[name.lower()]
    message = unknown_name("time zone", shorten(name), zones.values()).partition(" Choose from")[0]
    raise node.error(f"{message} Use a name such as Europe/Zurich or UTC.")


def read_pass_env(node: Node) -> tuple[str, ...]:
    names = []
    for item in (part for listed in node.items() for part in scalars.split_commas(listed)):
        # The item is not quoted back: in NAME=value it may hold a secret.
        if not isinstance(item.value, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", item.value):
            raise item.error("pass_env takes the names of environment variables, without values")
        names.append(item.value)
    return tuple(sorted(set(names)))


def read_notify(node: Node) -> str | None:
    if node.is_null:
        return None
    if not isinstance(node.value, str) or not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", node.value):
        raise node.error("notify names a Prefect block as type/name, such as slack-webhook/benchmarks")
    return node.value


def require_new_name(name: str, node: Node, kind: str, taken: Mapping[str, str]) -> None:
    """`taken` says what holds each name, in lower case."""
    if kind != "an environment":  # Only a comma would get in the way, in `--problem a,b`.
        if not name.isprintable() or name != name.strip() or "," in name or not 0 < len(name) <= 100:
            raise node.key_error(f"{shorten(name)!r} cannot name {kind}. Use a short line without commas")
    elif not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise node.key_error(f"{shorten(name)!r} cannot name {kind}. Use letters, digits and _ . + -")
    if name.lower() in taken:
        raise node.key_error(f"the name {name!r} belongs to {taken[name.lower()]}. Choose another.")


def read_environments(node: Node) -> dict[str, Environment]:
    """The sweep's own environments. Their interpreters are as written: see `locate_python`."""
    found = {}
    taken = dict.fromkeys([*builtin_frameworks(), *framework_aliases()], "a built-in framework")
    for name, entry in node.entries("environments").items():
        require_new_name(name, entry, "an environment", taken)
        taken[name.lower()] = "another environment"
        fields = entry.fields(f"the environment {name}", ("base", "requirements", "image", "python"))
        if "base" not in fields:
            raise entry.key_error(f"the environment {name} needs a `base`, such as torch or numpy")
        base = scalars.choice(fields["base"], "base framework", builtin_frameworks(), framework_aliases())
        listed = fields["requirements"].items() if "requirements" in fields else []
        requirements = tuple(sorted(set(map(_requirement, listed))))
        image, python = (scalars.text(fields[k], k) if k in fields else None for k in ("image", "python"))
        if requirements and (image or python):
            raise fields["requirements"].key_error(
                f"nothing is installed into your own {'image' if image else 'interpreter'}. "
                f"Leave out either `requirements` or `{'image' if image else 'python'}`."
            )
        if image and not re.fullmatch(r"\w[\w./:@-]*", image):
            raise fields["image"].expected("image", "a name such as lab/jax:2026.12")
        found[name] = Environment(name, base, requirements, image, python)
    return found


def _requirement(node: Node) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(scalars.text(node, "a requirement")))
    except InvalidRequirement:
        raise node.expected(
            "a requirement", 'like "scipy", "torch==2.13.0" or "mine @ file:///path/to/mine.whl"'
        ) from None


def locate_python(python: str, folder: Path) -> str:
    """A path starts from the sweep's folder. A bare name is looked for on PATH."""
    on_path = shutil.which(python) if "/" not in python and not (folder / python).exists() else None
    return os.path.abspath(on_path or folder / os.path.expanduser(python))
