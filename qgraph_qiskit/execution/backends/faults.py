"""Telling a passing fault of the connection from a job that failed."""

import time
from collections.abc import Callable
from typing import TypeVar

from qiskit.providers import JobTimeoutError

Value = TypeVar("Value")

RETRY_PAUSES = (0.1, 0.3, 1.0, 3.0)


def status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error, -1 if no answer came, or None if none was sought."""
    while error is not None:
        # The client wraps its HTTP errors, some in classes that keep no status.
        status = getattr(error, "status_code", None)
        status = status or getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(status, int):
            return status
        if isinstance(error, ConnectionError | TimeoutError | JobTimeoutError):
            return -1
        if type(error).__module__ == "requests.exceptions":
            return -1
        error = error.__cause__ or error.__context__
    return None


def is_passing(error: BaseException) -> bool:
    """Return whether an error speaks only of the connection, or of a wait that ended."""
    status = status_of(error) or 0
    return status in (-1, 408, 429) or status >= 500


def patiently(question: Callable[[], Value]) -> Value:
    """Ask something that costs nothing, again after each passing fault, a few times."""
    for pause in RETRY_PAUSES:
        try:
            return question()
        except Exception as error:
            if not is_passing(error):
                raise
        time.sleep(pause)
    try:
        return question()
    except Exception as error:
        if is_passing(error):
            raise ConnectionError(
                f"The backend does not answer ({describe(error)}). Its jobs may still run, "
                "so none is sent again unless the run is cancelled first."
            ) from error
        raise


def describe(error: BaseException) -> str:
    """Return an error's kind and message."""
    return f"{type(error).__name__}: {error}"
