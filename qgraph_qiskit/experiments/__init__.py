"""Experiments that a TOML config describes.

A config's `kind` names a module of this package. The module defines `Config`, a subclass of
`config.Experiment`, and `run(config) -> Report`. Nothing has to be registered.
"""

from qgraph_qiskit.experiments.loading import kinds, load_config, make_config, run_experiment

__all__ = ["kinds", "load_config", "make_config", "run_experiment"]
