import textwrap

import pytest

from sweepstone.errors import InputError
from sweepstone.sweep import plan_sweep


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in the working directory."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def planned(write):
    """Plan the text of a sweep file, and hold every plan to the promise that its spec gives it again."""

    def planned(text, **options):
        write("s.yaml", text)
        plan = plan_sweep("s.yaml", **options)
        again = plan_sweep(plan.spec)
        assert (again.cells, again.fingerprint) == (plan.cells, plan.fingerprint)
        return plan

    return planned


@pytest.fixture
def refusal(write):
    """The message with which a sweep file is refused."""

    def refusal(text, **options):
        write("s.yaml", text)
        with pytest.raises(InputError) as raised:
            plan_sweep("s.yaml", **options)
        return str(raised.value)

    return refusal
