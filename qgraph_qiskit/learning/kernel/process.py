"""A Gaussian process on a table, which tunes itself by its marginal likelihood.

The kernel is Matérn's, (1 + r) exp(-r), of a distance in which each block of columns has its own
weight. Target columns share the kernel, and each has its own amplitude.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from qgraph_qiskit._util.threads import one_blas_thread

# Columns are scaled by sqrt(variance + this²), lest rounding or shot noise become a feature.
RESOLUTION = 0.01
FIRST_NOISE = -4.5
NOISE_BOUNDS = (-13.0, 5.0)
_TUNING_ROWS = 1536
_TUNING_STEPS = 8
_ROWS_AT_ONCE, _CHECKED_ROWS = 1024, 4096
_JITTER = 1e-5


@dataclass(frozen=True, eq=False)
class Process:
    """A fitted process.

    Attributes:
        offset: Of each column of a table.
        factor: What each column is then multiplied by.
        centres: The training rows, or a sample of them, after both.
        coef: Shape (centres, targets).
        intercept: Of each target.
        noise: The variance of the noise, relative to the signal's.
        amplitude: Each target's unit of uncertainty, calibrated on held-out errors.
    """

    offset: np.ndarray
    factor: np.ndarray
    centres: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    noise: np.ndarray
    amplitude: np.ndarray

    def mean(self, table: np.ndarray) -> np.ndarray:
        """Return the predictions, of shape (rows, targets)."""
        return np.vstack([k @ self.coef for k in self._kernels(table)]) + self.intercept

    def std(self, table: np.ndarray) -> np.ndarray:
        """Return the standard deviation of each prediction's error, with a label's noise."""
        known = [
            np.square(solve_triangular(self._root, k.T, lower=True, check_finite=False)).sum(axis=0)
            for k in self._kernels(table)
        ]
        left = np.maximum(1 - np.concatenate(known), 0) + self.noise
        return np.sqrt(left)[:, None] * self.amplitude

    def mean_slopes(self, row: np.ndarray) -> np.ndarray:
        """Return the (columns, targets) gradient, averaged on the line from `offset` to a row."""
        points, weights = np.polynomial.legendre.leggauss(48)
        path = np.outer((points + 1) / 2, (row - self.offset) * self.factor)
        decay = matern(squared_distances(path, self.centres))[1] * weights[:, None] / 2
        slopes = self.centres.T @ (decay.sum(axis=0)[:, None] * self.coef)
        return self.factor[:, None] * (slopes - path.T @ (decay @ self.coef))

    def _kernels(self, table: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = (table[start : start + _ROWS_AT_ONCE] - self.offset) * self.factor
            yield matern(squared_distances(rows, self.centres))[0]

    @cached_property
    def _root(self) -> np.ndarray:
        return _root(matern(squared_distances(self.centres))[0], float(self.noise))


def squared_distances(rows: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    """Return the squared distance from each row to each of the others, or to each row."""
    others = rows if others is None else others
    result = rows @ others.T
    result *= -2
    result += np.einsum("ij,ij->i", rows, rows)[:, None]
    result += np.einsum("ij,ij->i", others, others)
    return np.maximum(result, 0, out=result)


def matern(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and exp(-r), which is minus twice its derivative. `squares` is used up."""
    kernel = np.sqrt(squares, out=squares)
    decay = np.negative(kernel)
    np.exp(decay, out=decay)
    kernel += 1
    kernel *= decay
    return kernel, decay


def evidence(
    squares: np.ndarray, log_noise: float, targets: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """Return minus the log marginal likelihood of a target, and its slopes by the first two."""
    count, (kernel, decay), noise = len(targets), matern(squares), np.exp(log_noise)
    root = _root(kernel, noise)
    coef = cho_solve((root, True), targets, check_finite=False)
    variances = np.einsum("it,it->t", coef, targets) / count + 1e-12
    loss = count * np.log(variances).mean() / 2 + np.log(root.diagonal()).sum()
    slopes = _inverse(root)
    slopes -= (coef / (variances * len(variances))) @ coef.T
    by_noise = noise * slopes.trace() / 2
    slopes *= decay
    slopes *= -0.25
    return float(loss), slopes, float(by_noise)


def standardized(targets: np.ndarray) -> np.ndarray:
    """Return target columns with a mean of 0 and, unless they are constant, a variance of 1."""
    spread = targets.std(axis=0)
    return (targets - targets.mean(axis=0)) / np.where(spread > 0, spread, np.inf)


def fit_process(
    table: np.ndarray,
    targets: np.ndarray,
    blocks: np.ndarray,
    weights: np.ndarray,
    *,
    max_centres: int,
    num_tuned: int,
    rng: np.random.Generator,
) -> tuple[Process, np.ndarray, np.ndarray]:
    """Return a tuned process, up to thousands of rows, and their predictions from the others.

    Args:
        table: Shape (rows, columns).
        targets: Shape (rows, targets).
        blocks: The block of each column.
        weights: Each block's first share of the squared distance.
        max_centres: With more rows, all are fitted by the kernels of so many (Nyström's method).
        num_tuned: How many other numbers were fitted to these targets.
        rng: Draws the rows to tune on, and the centres.
    """
    offset, order = table.mean(axis=0), rng.permutation(len(table))
    spread = np.concatenate([part.std(axis=0) for part in np.array_split(table, 16, axis=1)])
    factor = 1 / np.hypot(spread, RESOLUTION) / np.sqrt(np.bincount(blocks))[blocks]
    some = order[:_TUNING_ROWS]
    with one_blas_thread():
        weights, noise = _tuned((table[some] - offset) * factor, targets[some], blocks, weights)
    factor *= np.sqrt(weights)[blocks]
    chosen, intercept = np.sort(order[:max_centres]), targets.mean(axis=0)
    centres, centred = (table[chosen] - offset) * factor, targets - intercept
    unit = Process(offset, factor, centres, centred, intercept, np.array(noise), np.ones(1))
    precisions = _inverse(unit._root).diagonal()[:, None]
    if len(table) <= max_centres:
        checked, coef = chosen, cho_solve((unit._root, True), centred, check_finite=False)
        errors = coef / precisions
        scores = errors * np.sqrt(precisions)
    else:
        checked = order[-_CHECKED_ROWS:]
        coef, errors = _projected(unit, table, centred, checked)
        # A centre's uncertainty, too, is that which the other centres leave.
        stds, inside = unit.std(table[checked]), np.isin(checked, chosen)
        stds[inside] = precisions[chosen.searchsorted(checked[inside])] ** -0.5
        scores = errors / stds
    # Errors have heavier tails than a Gaussian, and tuning has seen the held-out rows (Akaike).
    amplitude = np.maximum(np.sqrt(np.mean(scores**2, 0)), np.quantile(abs(scores), 0.95, 0) / 1.96)
    amplitude *= np.sqrt(1 + 2 * (num_tuned + len(weights) + 1) / len(table))
    process = Process(offset, factor, centres, coef, intercept, unit.noise, amplitude)
    return process, checked, targets[checked] - errors


def _tuned(
    table: np.ndarray, targets: np.ndarray, blocks: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the blocks' weights and the noise. A log-normal prior holds them on little data."""
    count, targets = len(table), standardized(targets)
    parts = np.array(
        [squared_distances(table[:, blocks == k]).ravel() for k in range(len(weights))]
    )
    first = np.append(np.log(weights), FIRST_NOISE)
    stiffness = np.append(np.full(len(weights), 0.5), 0.1)

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        shares = np.exp(logs[:-1])
        loss, slopes, by_noise = evidence((shares @ parts).reshape(count, -1), logs[-1], targets)
        gradient = np.append(shares * (parts @ slopes.ravel()), by_noise)
        pull = stiffness * (logs - first)
        return loss + pull @ (logs - first) / 2, gradient + pull

    # With bounds on every variable, the first step of L-BFGS-B would be the whole gradient.
    bounds = [(None, None)] * len(weights) + [NOISE_BOUNDS]
    options = {"maxiter": _TUNING_STEPS, "ftol": 0, "gtol": 1.0, "maxls": 6}
    logs = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return np.exp(logs[:-1]), float(np.exp(logs[-1]))


def _projected(
    process: Process, table: np.ndarray, targets: np.ndarray, checked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres' best coefficients for all rows, and some rows' leave-one-out errors."""
    own = _root(matern(squared_distances(process.centres))[0], _JITTER)

    def whitened(rows: np.ndarray) -> Iterator[np.ndarray]:
        """Products of plain kernels would square their condition number, and lose all digits."""
        for kernel in process._kernels(rows):
            yield solve_triangular(own, kernel.T, lower=True, overwrite_b=True, check_finite=False)

    gram, moments = np.zeros_like(own), np.zeros((len(own), targets.shape[1]))
    for start, part in zip(range(0, len(table), _ROWS_AT_ONCE), whitened(table), strict=True):
        gram += part @ part.T
        moments += part @ targets[start : start + part.shape[1]]
    root = _root(gram, float(process.noise))
    weights, fitted, leverages = cho_solve((root, True), moments), [], []
    for part in whitened(table[checked]):
        fitted.append(part.T @ weights)
        leverages.append(np.square(solve_triangular(root, part, lower=True)).sum(axis=0))
    kept = np.maximum(1 - np.concatenate(leverages), 0.01)[:, None]
    coef = solve_triangular(own, weights, lower=True, trans="T")
    return coef, (targets[checked] - np.vstack(fitted)) / kept


def _root(matrix: np.ndarray, diagonal: float) -> np.ndarray:
    """Return the lower Cholesky factor of a symmetric matrix plus a diagonal, using it up."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _inverse(root: np.ndarray) -> np.ndarray:
    lower = lapack.dpotri(root, lower=True)[0]
    whole = lower + lower.T
    whole.flat[:: len(whole) + 1] /= 2
    return whole
