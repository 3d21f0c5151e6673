"""What a device will return, before any shot is paid for."""

from qgraph_qiskit.execution.forecasting.api import Forecast, forecast

__all__ = ["Forecast", "forecast"]
