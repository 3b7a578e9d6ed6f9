"""A run's rows as JSON objects."""

import json
from collections.abc import Iterator

import pyarrow.compute as pc

from sweepstone.store import Row, Store
from sweepstone.store.schema import JSON_COLUMNS


def cells_as_json(store: Store, run_id: str) -> Iterator[Row]:
    """Each cell with its `phases`, and each phase with its measured `calls`."""
    phases: dict[str, dict[str, Row]] = {}
    for phase in store.rows("phases", run_id):
        del phase["run_id"]
        phases.setdefault(phase.pop("cell_id"), {})[phase["phase"]] = phase | {"calls": []}
    if phases:
        columns = ["cell_id", "phase", "warmup", "repeat", "start_s", "time_s", "items"]
        samples = store.table("samples", [run_id], columns)
        for call in samples.filter((pc.field("phase") != "step") & ~pc.field("warmup")).to_pylist():
            if owner := phases.get(call["cell_id"], {}).get(call["phase"]):
                owner["calls"].append({name: call[name] for name in columns[3:]})
    for row in store.rows("cells", run_id):
        row |= {name: json.loads(row[name]) for name in JSON_COLUMNS if row[name]}
        yield row | {"phases": list(phases.get(row["cell_id"], {}).values())}
