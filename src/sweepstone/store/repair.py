"""Reading rows whose `metrics` an earlier version damaged, by redacting the digits of a number."""

import json
import re

import pyarrow as pa
import pyarrow.compute as pc

_MARK = "[hidden]"
# A string, which is left alone, or a bare value with the mark in it.
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")|[\w.+-]*(?:\[hidden\][\w.+-]*)+')


def with_readable_metrics(table: pa.Table) -> pa.Table:
    """A number that lost digits becomes null. The other metrics are kept."""
    if "metrics" not in table.column_names:
        return table
    if not pc.any(pc.match_substring(table["metrics"], _MARK)).as_py():
        return table
    repaired = pa.array([_repaired(text) for text in table["metrics"].to_pylist()], pa.string())
    return table.set_column(table.column_names.index("metrics"), "metrics", repaired)


def _repaired(text: str | None) -> str | None:
    if not text or _MARK not in text:
        return text
    text = _TOKEN.sub(lambda found: found[1] or "null", text)
    try:
        json.loads(text)
    except ValueError:  # The secret took a quote or a bracket with it.
        return None
    return text
