"""Experiments that a TOML config describes.

`framework` loads and runs configs, `commands` holds the work behind `qgraph`'s commands, and each
module beside them is a study. An experiment's module defines `Config`, a subclass of `Experiment`,
and `run(config) -> Report`, and has a line in `framework.loading.KINDS`.
"""

from qgraph_qiskit.experiments.framework.loading import (
    kinds,
    load_config,
    make_config,
    run_experiment,
)

__all__ = ["kinds", "load_config", "make_config", "run_experiment"]
