"""Tapes: lists of products of tensors, which can be run, and differentiated into longer tapes.

A tape reads its first tensors from a flat complex *table* and adds its results to another. A *port*
says where: it is a row of a tensor, an address, and three variables, highest first, each followed
by its stride in the table. Variable 0 has no bits and stands for none.
"""

from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.simulation.network.gates import kernel
from qgraph_qiskit.simulation.network.product import SCRATCH, multiply, plane
from qgraph_qiskit.simulation.statevector.simd import LANES, advance, helper, pointer, popcount

# Rough seconds: for one operation, for one product in it, and for one number that it touches
# within the cache and beyond it.
_OPERATION, _PRODUCT, _NEAR, _FAR = 6e-8, 1.8e-10, 2.2e-10, 8e-10
_CACHE_BITS = 18


class Tape(NamedTuple):
    """A calculation.

    Attributes:
        steps: Rows of a result, its two factors, and the three masks. Results of the same name add
            up, before any is read. A row whose masks are all negative is its caller's business.
        bits: The number of bits of each tensor.
        inputs: The ports to read.
        outputs: The ports to add to.
    """

    steps: np.ndarray
    bits: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray


class Schedule(NamedTuple):
    """The steps of a tape that its outputs need, and their use of the arena.

    Attributes:
        steps: As in the tape, each followed by whether it adds to its result.
        places: Where each tensor starts in the arena.
        size: The length of the arena, in floats.
        seconds: The rough time of a run.
    """

    steps: np.ndarray
    places: np.ndarray
    size: int
    seconds: float


@kernel
def differentiate(tape: Tape, shift: int, first: int, last: int) -> Tape:
    """Return the tape that pulls a gradient back to the inputs from address `first` to `last`.

    It reads the gradient by each output, and writes that by each input, `shift` addresses on.
    """
    count, length = len(tape.bits), len(tape.steps)
    bits, reached = np.empty(2 * count, np.intp), np.zeros(2 * count, np.bool_)
    for name in range(count):
        bits[name] = bits[count + name] = tape.bits[name]
    inputs = np.empty((len(tape.inputs) + len(tape.outputs), 8), np.intp)
    for k in range(len(tape.inputs)):
        copy_row(tape.inputs, k, inputs, k)
        reached[inputs[k, 0]] = first <= inputs[k, 1] < last
    for k in range(len(tape.inputs), len(inputs)):
        copy_row(tape.outputs, k - len(tape.inputs), inputs, k)
        inputs[k, 0] += count
        inputs[k, 1] += shift
        reached[inputs[k, 0]] = True
    steps, old = np.empty((3 * length, 6), np.intp), tape.steps
    for k in range(length):
        copy_row(old, k, steps, k)
        reached[old[k, 0]] |= reached[old[k, 1]] | reached[old[k, 2]]
    for k in range(length - 1, -1, -1):
        for own in range(1, 3):
            if reached[old[k, own]] and reached[count + old[k, 0]]:
                names = count + old[k, own], count + old[k, 0], old[k, 3 - own]
                put_step(steps, length, names, (old[k, 3 + own], old[k, 3], old[k, 6 - own]))
                reached[names[0]], length = True, length + 1
    outputs, used = np.empty_like(tape.inputs), 0
    for k in range(len(outputs)):
        if first <= inputs[k, 1] < last and reached[count + inputs[k, 0]]:
            copy_row(inputs, k, outputs, used)
            outputs[used, 0] += count
            outputs[used, 1] += shift
            used += 1
    return Tape(steps[:length], bits, inputs, outputs[:used])


@helper
def copy_row(source: np.ndarray, row: int, target: np.ndarray, place: int) -> None:
    """Copy one row, without the code that Numba makes for assigning to a slice."""
    for column in range(source.shape[1]):
        target[place, column] = source[row, column]


@helper
def put_step(steps: np.ndarray, row: int, names: tuple[int, ...], masks: tuple[int, ...]) -> None:
    """Write one step."""
    for k in range(3):
        steps[row, k], steps[row, 3 + k] = names[k], masks[k]


@kernel
def schedule(tape: Tape) -> Schedule:
    """Drop the steps that lead nowhere, and let each tensor take the room of a dead one."""
    count, old = len(tape.bits), tape.steps
    last_use, places = np.full(count, -1), np.full(count, -1)
    for k in range(len(tape.outputs)):
        last_use[tape.outputs[k, 0]] = len(old)
    for k in range(len(old) - 1, -1, -1):
        if old[k, 3] < 0:
            last_use[old[k, 0]] = max(last_use[old[k, 0]], k)
        if last_use[old[k, 0]] >= 0:
            for column in range(1, 3):
                last_use[old[k, column]] = max(last_use[old[k, column]], k)
    size = 0
    for k in range(len(tape.inputs)):
        places[tape.inputs[k, 0]] = size
        size += 2 * plane(tape.bits[tape.inputs[k, 0]])
    # The dead tensors of each size, as linked lists.
    dead, following = np.full(64, -1), np.full(count, -1)
    steps, length, seconds = np.empty((len(old), 7), np.intp), 0, _OPERATION * len(tape.inputs)
    for k in range(len(old)):
        name = old[k, 0]
        if last_use[name] < 0:
            continue
        copy_row(old, k, steps, length)
        steps[length, 6], bits, length = places[name] >= 0, tape.bits[name], length + 1
        if places[name] < 0 and dead[bits] >= 0:
            places[name], dead[bits] = places[dead[bits]], following[dead[bits]]
        elif places[name] < 0:
            places[name], size = size, min(size + 2 * plane(bits), 1 << 60)
        for column in range(3):
            name, bits = old[k, column], tape.bits[old[k, column]]
            seconds += (_FAR if bits > _CACHE_BITS else _NEAR) * (1 << bits)
            if last_use[name] == k:
                following[name], dead[bits], last_use[name] = dead[bits], name, len(old)
        union = max(old[k, 3] | old[k, 4] | old[k, 5], 0)
        seconds += _OPERATION + _PRODUCT * (1 << popcount(union))
    return Schedule(steps[:length], places, size + 2 * LANES, seconds)


@helper
def aligned(arena: np.ndarray) -> Any:
    """Return the address of an arena's first cache line."""
    return advance(pointer(arena), -(np.intp(arena.ctypes.data) >> 3) % LANES)


@helper
def exchange(
    tape: Tape,
    plan: Schedule,
    variables: tuple[np.ndarray, np.ndarray],
    data: Any,
    table: np.ndarray,
    reading: bool,
) -> None:
    """Read the inputs from a table, or add the outputs to it.

    `variables` holds the bits of each variable, and the value of one that has none.
    """
    ports, (widths, fixed) = tape.inputs if reading else tape.outputs, variables
    for row in range(len(ports)):
        name, first, second, third = ports[row, 0], ports[row, 2], ports[row, 4], ports[row, 6]
        place, imaginary = plan.places[name], plane(tape.bits[name])
        for i in range(fixed[first], fixed[first] + (1 << widths[first])):
            for j in range(fixed[second], fixed[second] + (1 << widths[second])):
                start = ports[row, 1] + i * ports[row, 3] + j * ports[row, 5]
                for k in range(fixed[third], fixed[third] + (1 << widths[third])):
                    address = np.uintp(start + k * ports[row, 7])
                    if reading:
                        data[place] = table[address].real
                        data[place + imaginary] = table[address].imag
                    else:
                        table[address] += complex(data[place], data[place + imaginary])
                    place += 1


@helper
def run_steps(plan: Schedule, first: int, data: Any, scratch: np.ndarray) -> int:
    """Run from one step up to the next that is not a product, and return its position."""
    steps, places = plan.steps, plan.places
    for k in range(first, len(steps)):
        if steps[k, 3] < 0:
            return k
        tensors = places[steps[k, 0]], places[steps[k, 1]], places[steps[k, 2]]
        multiply(data, tensors, (steps[k, 3], steps[k, 4], steps[k, 5]), steps[k, 6] > 0, scratch)
    return len(steps)


@kernel
def run(
    tape: Tape,
    plan: Schedule,
    variables: tuple[np.ndarray, np.ndarray],
    arena: np.ndarray,
    source: np.ndarray,
    sink: np.ndarray,
) -> None:
    """Run a tape on the table `source`, and add its outputs to `sink`."""
    data = aligned(arena)
    exchange(tape, plan, variables, data, source, np.bool_(True))
    run_steps(plan, np.intp(0), data, np.empty(SCRATCH, np.intp))
    exchange(tape, plan, variables, data, sink, np.bool_(False))
