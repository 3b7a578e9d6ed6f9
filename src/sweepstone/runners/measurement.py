"""The repeats of one cell, on a device that is held for it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic

from sweepstone.analysis import summary
from sweepstone.analysis.summary import Outcome
from sweepstone.errors import SweepstoneError
from sweepstone.harness.cell import Cell, Measure
from sweepstone.harness.frameworks import framework_named
from sweepstone.harness.job import Job
from sweepstone.monitor.ceiling import ceiling_for
from sweepstone.monitor.explain import explain
from sweepstone.monitor.watch import Observation, monitor_for
from sweepstone.redaction import redact
from sweepstone.runners.rows import to_json
from sweepstone.runners.slot import ParentKey, Slot
from sweepstone.store.records import CellResult, Row
from sweepstone.sweep.model import Plan, PlannedCell

MAX_LOG_CHARACTERS = 256 * 1024


@dataclass(frozen=True)
class Places:
    """Paths as the cell sees them."""

    folder: Path
    problem_file: Path | None
    references: Path
    builtin_references: Path
    work_dir: Path


class Measurement:
    def __init__(self, plan: Plan, cell: PlannedCell, slot: Slot, key: ParentKey, places: Places) -> None:
        self.settings, self.cell, self.slot, self.key, self.places = plan.settings, cell, slot, key, places
        self.monitor = monitor_for(key.device)
        self.job = self._job()

    def _job(self) -> Job:
        cell, settings, places, device = self.cell, self.settings, self.places, self.key.device
        return Job(
            Cell(
                framework=cell.framework,
                base=cell.base,
                variant=cell.variant,
                problem=cell.problem,
                params=cell.params,
                batch_size=cell.batch_size,
                precision=cell.precision,
                device=device.kind,
                threads=self.key.threads,
                seed=settings.seed,
                profile=settings.profile,
                work_dir=str(places.work_dir),
            ),
            Measure(
                settings.warmup,
                settings.samples,
                settings.least_time_s or 0.5,
                settings.timeout_s,
                settings.memory_limit,
            ),
            problem_file=str(places.problem_file) if places.problem_file else None,
            command=None if cell.command is None else list(cell.command),
            folder=str(places.folder),
            reference_dir=str(places.references) if cell.has_reference else None,
            min_window_s=self.monitor.min_window_s,
            gpu_uuid=device.uuid,
        )

    def take(self, row: Row) -> CellResult:
        row["started_at"], start_s = datetime.now(UTC), monotonic()
        outcomes: list[Outcome] = []
        observations: list[Observation] = []
        for repeat in range(3 if self.settings.repeats == "auto" else self.settings.repeats):
            with self.monitor.watch(self.slot.open(self.key)) as watch:
                outcome = self.slot.run(dataclasses.replace(self.job, first_repeat=repeat == 0))
            outcomes.append(outcome)
            if outcome["status"] != "ok":
                break
            observations.append(watch.observe(outcome["windows"]))

        last = outcomes[-1]
        row |= {
            "status": last["status"],
            "reason": last.get("reason") and redact(last["reason"]),
            "check": last.get("check", "unchecked"),
            "check_error": last.get("check_error"),
            "framework_version": outcomes[0].get("framework_version"),
            "environment": self.slot.environment,
            "settings": to_json(vars(self.settings) | {"threads": self.key.threads}),
        }
        if metrics := summary.merged_metrics(outcomes):
            row["metrics"] = redact(to_json(metrics))
        result = CellResult(row, log=self._log(outcomes))
        if last["status"] == "ok":
            row |= summary.measured_columns(outcomes)
            explanation = explain(row, outcomes, observations, self._ceiling(row))
            row |= explanation.columns | {"flags": explanation.flags, "notes": to_json(explanation.notes)}
            result.phases = summary.phase_rows(outcomes)
            result.samples = summary.sample_columns(outcomes, start_s)
            if trace := outcomes[0].get("trace"):
                result.trace = (self.places.work_dir / trace).read_bytes()
        row["duration_s"] = monotonic() - start_s
        return result

    def _log(self, outcomes: Sequence[Outcome]) -> str:
        parts = [f"{self.cell.name} on {self.key.device.name}\n"]
        for number, outcome in enumerate(outcomes, 1):
            output = outcome.get("log", "")
            ending = "".join(f": {reason}" for reason in [outcome.get("reason")] if reason)
            parts += [
                output,
                "\n" * bool(output and output[-1] != "\n"),
                f"[repeat {number}] {outcome['status']}{ending}\n",
            ]
        text = redact("".join(parts))
        if len(text) > MAX_LOG_CHARACTERS:
            half = MAX_LOG_CHARACTERS // 2
            return f"{text[:half]}\n[the middle repeats' output left out]\n{text[-half:]}"
        return text

    def _ceiling(self, row: Row) -> float | None:
        if not row["gflop_per_s"]:
            return None
        key = self.key
        library = framework_named(key.base).variants[key.variant].adapter.library
        return ceiling_for(
            key.device,
            self.cell.precision,
            key.threads,
            row["gflop_per_s"],
            library,
            lambda n, precision: self._gemm_gflop_per_s(library, n, precision),
        )

    def _gemm_gflop_per_s(self, library: str, n: int, precision: str) -> float | None:
        variants = [framework_named(library).default_variant]
        if (library, self.key.device.kind, precision) == ("torch", "cpu", "fp32"):
            variants.append("fused")  # Its convolutions use this product, which may be twice as fast.
        rates = (self._variant_gflop_per_s(library, variant, n, precision) for variant in variants)
        return max(filter(None, rates), default=None)

    def _variant_gflop_per_s(self, library: str, variant: str, n: int, precision: str) -> float | None:
        cell = dataclasses.replace(
            self.job.cell,
            framework=library,
            base=library,
            variant=variant,
            problem="gemm",
            params=dict.fromkeys("mkn", n),
            batch_size=1,
            precision=precision,
            seed=0,
        )
        references = str(self.places.builtin_references)
        job = Job(cell, Measure(min_time_s=0.15, timeout_s=120), reference_dir=references, first_repeat=False)
        try:
            self.slot.open(self.key)
            outcome = self.slot.run(job)
        except SweepstoneError:  # The cell itself is measured, and should not be lost over this.
            return None
        return 2 * n**3 / min(outcome["samples"]["time_s"]) / 1e9 if outcome["status"] == "ok" else None
