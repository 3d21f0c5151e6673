"""The state-vector engine: any encoding and any orbit, in memory exponential in the nodes."""

from .engine import Simulation, cost, sample, string_values, string_vjp, weight_moments

__all__ = ["Simulation", "cost", "sample", "string_values", "string_vjp", "weight_moments"]
