"""The store's tables. A later format may append columns; it never renames, retypes or removes one."""

import pyarrow as pa

FORMAT_VERSION = 2

_TEXT, _REAL, _COUNT = pa.string(), pa.float64(), pa.int64()


def _columns(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


CELLS = pa.schema(
    [
        *_columns(_TEXT, "run_id sweep cell_id"),
        pa.field("started_at", pa.timestamp("us", tz="UTC")),
        *_columns(_TEXT, "framework variant problem problem_version params"),
        *_columns(_COUNT, "batch_size"),
        *_columns(_TEXT, "precision settings host worker runner device device_name"),
        *_columns(_COUNT, "threads"),
        *_columns(_TEXT, "framework_version image_id environment status reason check"),
        *_columns(_REAL, "check_error"),
        *_columns(_TEXT, "metrics"),
        pa.field("flags", pa.list_(_TEXT)),
        # JSON: the evidence for each flag, and why a column that could have been measured is null.
        *_columns(_TEXT, "notes log trace"),
        *_columns(_REAL, "time_s time_ci_low_s time_ci_high_s time_mean_s time_p90_s time_p99_s time_p999_s"),
        *_columns(_REAL, "first_call_s"),
        *_columns(_COUNT, "repeats samples"),
        # Each repeat's median.
        pa.field("repeat_times_s", pa.list_(_REAL)),
        # The time of a fixed loop beside each repeat, which shows a change in the host's own speed.
        pa.field("repeat_probes_s", pa.list_(_REAL)),
        # The time of a step in the phase pass, and in the profile pass, over `time_s`.
        *_columns(_REAL, "phase_inflation profile_inflation"),
        # The wall time of the whole cell.
        *_columns(_REAL, "duration_s items_per_s"),
        *_columns(_TEXT, "item_unit"),
        *_columns(_REAL, "flop_estimated flop_measured"),
        *_columns(_TEXT, "flop_source"),
        *_columns(_REAL, "gflop_per_s ceiling_share energy_j"),
        *_columns(_TEXT, "energy_source"),
        *_columns(_REAL, "power_w idle_power_w gflop_per_joule items_per_joule"),
        *_columns(_COUNT, "peak_host_bytes peak_device_bytes"),
        *_columns(_TEXT, "pairing baseline_cell_id"),
        *_columns(_REAL, "relative_time relative_time_ci_low relative_time_ci_high"),
        *_columns(_TEXT, "stopped_by revision commit"),
        # Null means 1.
        *_columns(_COUNT, "streams devices"),
        *_columns(_REAL, "device_time_s"),
    ]
)

PHASES = pa.schema(
    [
        # `source` is `step`, `build` (once per cell, so `calls_per_step` is 0) or `profile`.
        *_columns(_TEXT, "run_id cell_id phase parent source"),
        *_columns(_REAL, "calls_per_step time_s time_mean_s time_p90_s time_p99_s time_p999_s items_per_s"),
        *_columns(_COUNT, "samples"),
    ]
)

SAMPLES = pa.schema(
    [
        *_columns(_TEXT, "run_id cell_id"),
        *_columns(_COUNT, "repeat"),
        *_columns(_TEXT, "phase"),
        pa.field("warmup", pa.bool_()),
        *_columns(_REAL, "start_s time_s"),
        *_columns(_COUNT, "calls"),
        *_columns(_REAL, "items"),
        *_columns(_COUNT, "turn"),
    ]
)

TABLES = {"cells": CELLS, "phases": PHASES, "samples": SAMPLES}

JSON_COLUMNS = ("params", "settings", "environment", "metrics", "notes")
STATUSES = ("ok", "skipped", "wrong", "error", "oom", "timeout", "crashed", "cancelled")


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly the schema's columns. Those that it lacks are null."""
    present = set(table.column_names)
    columns = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)
