"""Each run of one-qubit rotations as Rz Rx Rz, and the way back from torques to its angles.

A rotation exp(-i t h.sigma) is the quaternion (cos, sin h/|h|) of the angle t|h|. The torque
Im <adjoint| sigma |state> of a qubit turns like its Bloch vector, so one torque, measured inside
a run, gives the slope of every rotation of that run, also where Euler angles are singular.
"""

import math
from typing import Any

from qgraph_qiskit.simulation.statevector.simd import helper, kernel

Quaternion = tuple[float, float, float, float]

# A cosine below rounding error is raised to this, so that products of tangents stay finite.
_LEAST_COSINE = 1e-17


@kernel
def fuse(bounds: Any, operations: Any, angles: Any, fields: Any, euler: Any) -> None:
    """Fill the zeroed `euler` with, for each stage and qubit, six rows for its rotations.

    They are the Z angle of the stage's diagonal; the cosine, tangent and negated tangent of its
    mixer's X angle; the part of the Z angle that came from that mixer; and, in column 0, whether
    any of the mixer's rotations is about another axis than X.
    """
    stages, width = len(bounds) // 2, fields.shape[1]
    for stage in range(stages - 1):
        first, last = bounds[2 * stage + 1], bounds[2 * stage + 2]
        before = after = cosine = tangent = 0.0
        for qubit in range(width):
            if qubit == 0 or _differs(operations, first, last, fields, qubit):
                product = (1.0, 0.0, 0.0, 0.0)
                for k in range(first, last):
                    field = fields[operations[k, 0], qubit]
                    product = _multiply(_rotation(field, angles[k]), product)
                    if field[1] != 0 or field[2] != 0:
                        euler[stage, 5, 0] = 1.0
                before, cosine, tangent, after = _decompose(product)
            euler[stage, 0, qubit] += before
            euler[stage, 1, qubit] = cosine
            euler[stage, 2, qubit] = tangent
            euler[stage, 3, qubit] = -tangent
            euler[stage, 4, qubit] = before
            euler[stage + 1, 0, qubit] = after


@kernel
def unfuse(bounds: Any, operations: Any, angles: Any, fields: Any, euler: Any, out: Any) -> None:
    """Fill in the slopes of one-qubit rotations, from the torques that follow them in `out`."""
    width = fields.shape[1]
    for stage in range(len(bounds) // 2 - 1):
        for qubit in range(width):
            at = len(operations) + 3 * (stage * width + qubit)
            before = euler[stage, 4, qubit]
            torque = (0.0, out[at], out[at + 1], out[at + 2])
            torque = _turn(torque, (math.cos(before), 0.0, 0.0, -math.sin(before)))
            for k in range(bounds[2 * stage + 1], bounds[2 * stage + 2]):
                field = fields[operations[k, 0], qubit]
                out[k] += field[0] * torque[1] + field[1] * torque[2] + field[2] * torque[3]
                torque = _turn(torque, _rotation(field, angles[k]))


@helper
def _differs(operations: Any, first: int, last: int, fields: Any, qubit: int) -> bool:
    for k in range(first, last):
        for axis in range(3):
            if fields[operations[k, 0], qubit, axis] != fields[operations[k, 0], qubit - 1, axis]:
                return True
    return False


@helper
def _rotation(field: Any, angle: float) -> Quaternion:
    strength = math.hypot(math.hypot(field[0], field[1]), field[2])
    sine = math.sin(angle * strength) / strength if strength else 0.0
    return math.cos(angle * strength), sine * field[0], sine * field[1], sine * field[2]


@helper
def _multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@helper
def _turn(vector: Quaternion, by: Quaternion) -> Quaternion:
    return _multiply(_multiply(by, vector), (by[0], -by[1], -by[2], -by[3]))


@helper
def _decompose(rotation: Quaternion) -> Quaternion:
    """Return the first Z angle, the X angle's cosine and tangent, and the last Z angle.

    The cosine and sine keep their signs, so that a rotation about X gets no Z angles.
    """
    w, x, y, z = rotation
    cosine = math.copysign(max(math.hypot(w, z), _LEAST_COSINE), w)
    sine = math.copysign(math.hypot(x, y), x)
    both = math.atan2(z * math.copysign(1.0, w), abs(w))
    apart = math.atan2(y * math.copysign(1.0, x), abs(x))
    return (both - apart) / 2, cosine, sine / cosine, (both + apart) / 2
