"""What the double charges, after IBM's guide "Workload usage".

A job costs 2 s for each sub-job and, for each execution, the circuit's scheduled length, a reset
and the repetition delay.
"""

import math
from collections.abc import Collection
from typing import Any

from qgraph_qiskit.testing.service.devices import Device

_SUB_JOB_SECONDS = 2.0
# IBM sets the price of a second for each device. The double's is its own.
_SECONDS_PER_RESOURCE_UNIT = 60.0


def job_seconds(program: Any, execution: Any, device: Device) -> float:
    """Return the QPU time of an Executor program under its execution options."""
    configuration, target = device.configuration(), device.target
    pause = configuration.default_rep_delay if execution.rep_delay is None else execution.rep_delay
    if execution.init_qubits and "reset" in target:
        pause += max(getattr(reset, "duration", None) or 0.0 for reset in target["reset"].values())
    running = sum(
        item.size() * program.shots * (item.circuit.estimate_duration(target) + pause)
        for item in program.items
    )
    # IBM does not say when it divides a job. The double does so at the device's `max_experiments`.
    sub_jobs = math.ceil(len(program.items) / configuration.max_experiments)
    return _SUB_JOB_SECONDS * sub_jobs + running


def usage(seconds: float, reports: Collection[str], *, final: bool) -> dict[str, Any]:
    """Return the `usage` of a job's metrics or a session's details."""
    report: dict[str, Any] = {"status": "complete" if final else "pending"}
    if "seconds" in reports:
        report["qpu_charge_time_seconds"] = seconds
    if "resource_units" in reports:
        report |= {"value": seconds / _SECONDS_PER_RESOURCE_UNIT, "unit": "resource_units"}
    return report
