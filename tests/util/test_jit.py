"""Ctrl-C inside a kernel, in a process of its own, since the fault is a crash."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, signal, typing
import numpy as np
from qgraph_qiskit._util.jit import njit

signal.signal(signal.SIGINT, signal.default_int_handler)
send = ctypes.CDLL(None)["raise"]
send.argtypes, send.restype = [ctypes.c_int], ctypes.c_int

class Pair(typing.NamedTuple):
    first: np.ndarray
    second: int

@njit(nogil=True)
def kernel(number: int) -> {kind}:
    send(number)
    return {result}

kernel(0)
try:
    kernel(int(signal.SIGINT))
    print("not heard")
except KeyboardInterrupt:
    print("heard", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize(
    ("kind", "result"),
    [("np.ndarray", "np.ones(2)"), ("Pair", "Pair(np.ones(2), 3)"), ("float", "1.5")],
)
def test_ctrl_c_in_a_kernel_is_a_keyboard_interrupt(kind, result):
    command = [sys.executable, "-c", PROGRAM.format(kind=kind, result=result)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "heard True\n"), done.stderr
