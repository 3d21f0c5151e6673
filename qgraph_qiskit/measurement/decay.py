"""From values at several noise factors to the value without noise, and how far to trust it.

Under Pauli noise multiplied by λ, a value is a sum of terms that each decay exponentially. It is
modelled as exp(-r λ) (a + b λ + c λ²), where b and c are small, and `a` is wanted. The ratio of two
small values says little about r, so the clearest value of each weight is used to learn the rates
that all values are likely to have. Each value's own data then weigh those rates, and overrule them
where they are clear enough. The spread of `a` over the rates that remain is part of its error.

The constants are shares of the rate. They were set on simulated devices (docs/mitigation.md).
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.measurement.tally import kernel

_STEP = 0.14
RATES = np.exp(np.arange(np.log(5e-4), np.log(10), _STEP))
# Before any data, rates are equally likely up to this one, and their logarithms beyond.
_SLOW = 0.03
# A value of weight w decays like 1 - (1 - s)^w: in proportion to w where errors stay local, and
# alike at all weights where they reach every node.
_REACHES = np.array([0.01, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])[:, None]


class Spreads(NamedTuple):
    """How far the values stray from the model.

    Attributes:
        rate: Of the logarithm of a value's rate, around that of its weight.
        offset: Of b / r, in units of the size that the value's terms may have.
        cancelling: The same for a value that is a difference of terms which decay unalike.
        share: How many values are like that.
        bend: Of c / (a r²): terms that decay at different rates.
        gain: Of the noise factor itself, which no data show.
        against: Of a correction that makes a value smaller, as a share of it.
    """

    rate: float = 0.3
    offset: float = 0.01
    cancelling: float = 0.15
    share: float = 0.35
    bend: float = 0.04
    gain: float = 0.04
    against: float = 0.3


SPREADS = Spreads()
# The share of values whose rate may be anything, as next to a failed coupler.
_OUTLIERS = 1e-3
# A rate counts if it is at least this likely, next to the likeliest.
_PLAUSIBLE = 1e-2
# The values that teach the rates come from the same shots, so each counts only in part.
_INDEPENDENCE = 0.6
# An echo meets other errors than a value does, and coherent ones cancel in it.
_ECHO_MARGIN = 2.5
_LEAST_ECHO = 0.3
_DEAD_RATE = 0.4
_MOST_UNEVEN = 0.5
# With a rate this uncertain, two errors span a factor of four.
_DOUBT = 0.35
# A normalised value lies within ±1, so two of these errors cover anything.
UNKNOWN = 0.5


class Levels(NamedTuple):
    """Values, and their variances, of shape (noise factors, values). The first factor is 1.

    `sizes` says for each value how large the terms that add up to it may be. `mixing` is about
    1 - 1 / T for the mean of T Pauli strings.
    """

    factors: np.ndarray
    values: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray
    mixing: np.ndarray

    def of(self, columns: Any) -> "Levels":
        """Return some of the values."""
        return Levels(self.factors, *(table.take(columns, axis=-1) for table in self[1:]))


class Fit(NamedTuple):
    """What is known of each value without noise.

    Attributes:
        value: The estimate.
        variance: Its variance, which includes what is left of the bias.
        shared: The part of its error, with its sign, that comes from rates common to all values.
        rate: Its rate of decay.
    """

    value: np.ndarray
    variance: np.ndarray
    shared: np.ndarray
    rate: np.ndarray


class Decay:
    """The rates at which a circuit's values decay, learnt from one clear value of some weights.

    Args:
        probes: Those values.
        weights: Their weights.
        echo: The spins (shots, nodes) of the circuit followed by its inverse: 1 without noise.
        edges: The ZZ value of each edge, whose rates show how uneven the noise is.

    Attributes:
        has_signal: Whether any value stands out of the shot noise.
        in_doubt: Whether even the share of the signal that light values keep is unknown.
    """

    def __init__(
        self, probes: Levels, weights: np.ndarray, echo: np.ndarray | None, edges: Levels | None
    ) -> None:
        unevenness = _unevenness(edges) if edges else 0.0
        self._decays = _decays(probes.factors, unevenness)
        # In steps, so that few tables of chances are needed.
        self._spread = round(max(SPREADS.rate, unevenness**0.5), 1)
        # Rows are reaches, and columns the rates at weight 1.
        self._belief = np.tile(np.minimum(RATES / _SLOW, 1), (len(_REACHES), 1))
        bound, excess = (np.inf, np.zeros(1)) if echo is None else _read_echo(echo)
        self._excess: np.ndarray = excess
        self._belief /= 1 + (RATES / bound) ** 6
        table = np.empty((3, 2, len(RATES)))
        for probe, weight in enumerate(weights):
            _try_rates(probes, probe, RATES, self._decays, SPREADS, table)
            likelihood = np.exp(table[0] - table[0].max()).sum(axis=0)
            self._belief *= (_around(weight, self._spread) @ likelihood + 1e-6) ** _INDEPENDENCE
        self._belief /= self._belief.sum()
        chances = self.chances(2)
        self.in_doubt = bool(chances @ RATES**2 - (chances @ RATES) ** 2 > _DOUBT**2)
        self.has_signal = bool(len(weights))

    def chances(self, weight: int) -> np.ndarray:
        """Return the probability of each of `RATES` for a value of this weight."""
        return np.tensordot(self._belief, _around(weight, self._spread), 2)

    def extrapolate(self, levels: Levels, weights: np.ndarray) -> Fit:
        """Return the values without noise, given their weights."""
        distinct, which = np.unique(weights, return_inverse=True)
        # If part of the circuit has failed, any value that looks like zero may be one of its.
        failed = self._excess.max() > _DEAD_RATE
        outliers = (_OUTLIERS + 3 * failed * (RATES > _DEAD_RATE)) / len(RATES)
        priors = np.log([self.chances(weight) + outliers for weight in distinct])
        result = np.zeros((4, len(weights)))
        # A heavier string's rate is a sum over more of the graph, and so more even.
        # Of three strings or fewer, one may well carry all the signal.
        mixing = np.maximum(3 * levels.mixing - 2, 0) * np.minimum(2 / weights, 1)
        _mix(levels._replace(mixing=mixing), priors, which, (RATES, self._decays, SPREADS), result)
        # And one exponential recovers too little of a sum's terms that decay much faster.
        # The qubits to blame may hold twice their share of those terms.
        missed = 2 * np.mean(np.expm1(-2 * self._excess) ** 2)
        result[1] += np.square(np.minimum(weights * missed, 1) * levels.mixing**0.5 * levels.sizes)
        return Fit(*result)


def _read_echo(spins: np.ndarray) -> tuple[float, np.ndarray]:
    """Return a bound on the rate at weight 1, and by how much each qubit's surely exceeds most."""

    def rate(spin: Any) -> Any:
        return -np.log(np.clip(spin, 1e-9, 1)) / 2

    by_shot, by_qubit = spins.mean(axis=1), spins.mean(axis=0)
    least = by_shot.mean() - by_shot.std() / np.sqrt(len(spins))
    bound = _ECHO_MARGIN * (rate(least) + 0.05) if least > _LEAST_ECHO else np.inf
    most = by_qubit + 2 * np.sqrt((spins.var(axis=0) + 4 / len(spins)) / len(spins))
    excess = rate(most) - 2.5 * rate(np.median(by_qubit))
    return bound, np.where(excess > _DEAD_RATE / 2, excess, 0)


def _unevenness(edges: Levels) -> float:
    """Return the variance of the edges' rates over their squared mean, or 0 if it does not show.

    With equal rates, the values at the first and the last factor would be proportional.
    """
    (first, *_, last), (first_noise, *_, last_noise) = edges.values, edges.variances
    before, after = first @ first - first_noise.sum(), last @ last - last_noise.sum()
    if min(before, after) < 2 * last_noise.sum() or not 0 < first @ last < before:
        return 0.0
    # For normal rates, this is their variance over the square of their mean.
    ratio = np.log(before * after / (first @ last) ** 2) / np.log(before / (first @ last)) ** 2
    return float(np.clip(ratio, 0, _MOST_UNEVEN))


def _decays(factors: np.ndarray, unevenness: float) -> np.ndarray:
    """Return the decay of one string, and how much more is left of many with Gamma-spread rates."""
    exponents, shape = np.outer(RATES, factors), max(unevenness, 1e-9)
    single = np.exp(-exponents)
    return np.array([single, np.exp(-np.log1p(shape * exponents) / shape) - single])


@lru_cache(maxsize=64)
def _around(weight: int, spread: float) -> np.ndarray:
    """Return the chances of a value's rate, by reach and rate at weight 1."""
    growth = np.log((1 - (1 - _REACHES) ** max(weight, 1)) / _REACHES)
    centres = np.minimum(np.log(RATES) + growth, np.log(RATES[-1]))
    distances = (np.log(RATES) - centres[..., None]) / spread
    density = (1 + distances**2 / 6) ** -3.5
    return density / density.sum(axis=-1, keepdims=True)


@kernel
def _try_rates(
    levels: Levels,
    column: int,
    rates: np.ndarray,
    decays: np.ndarray,
    spreads: Spreads,
    table: np.ndarray,
) -> None:
    """Fit one value at each rate, as each of two kinds: without and with cancelling terms.

    `table` gets the log-likelihood, a, and its variance, each by kind and rate.
    """
    factors, values, variances, sizes, mixing = levels
    first = values[0, column]
    gram, row = np.empty((4, 4)), np.empty(4)
    for kind, k in np.ndindex(2, len(rates)):
        rate, offset = rates[k], (spreads.offset, spreads.cancelling)[kind] * sizes[column]
        size = min(first**2 / decays[0, k, 0] ** 2, 1.0)
        # The slope b also bridges the gap to the next rate.
        slope = rate * np.sqrt(size * (_STEP / 2) ** 2 + offset**2)
        bend = rate**2 * np.sqrt(spreads.bend**2 * size + (offset / 4) ** 2)
        gram[:] = 0.0
        gram[0, 0] = gram[1, 1] = 1.0
        for level, factor in enumerate(factors):
            decay = decays[0, k, level] + mixing[column] * decays[1, k, level]
            row[0], row[1] = bend * factor**2 * decay, slope * factor * decay
            row[2], row[3] = decay, values[level, column]
            for i in range(4):
                for j in range(i, 4):
                    gram[i, j] += row[i] * row[j] / variances[level, column]
        # Eliminate c and b, which leaves least squares for a.
        alone = gram[2, 2]
        for pivot in range(2):
            for i in range(pivot + 1, 4):
                for j in range(i, 4):
                    gram[i, j] -= gram[pivot, i] * gram[pivot, j] / gram[pivot, pivot]
        value, variance = gram[2, 3] / gram[2, 2], 1 / gram[2, 2]
        misfit = gram[3, 3] - value * gram[2, 3] + max(abs(value) - 1, 0) ** 2 / variance
        share = spreads.share if kind else 1 - spreads.share
        freedom = gram[0, 0] * gram[1, 1] * gram[2, 2] / alone
        table[0, kind, k] = -(misfit + np.log(freedom / share**2)) / 2
        table[1, kind, k], table[2, kind, k] = value, variance


@kernel
def _mix(
    levels: Levels, priors: np.ndarray, which: np.ndarray, model: tuple, result: np.ndarray
) -> None:
    """Average each value's fits over the plausible rates, into the rows of a `Fit`."""
    rates, decays, spreads = model
    table = np.empty((3, 2, len(rates)))
    for column in range(len(which)):
        _try_rates(levels, column, rates, decays, spreads, table)
        scores = table[0] + priors[which[column]]
        best = scores.max()
        total = mean = square = within = rate = 0.0
        for kind, k in np.ndindex(2, len(rates)):
            if scores[kind, k] > best + np.log(_PLAUSIBLE):
                chance = np.exp(scores[kind, k] - best) - _PLAUSIBLE
                # Where the error nears the whole range, the value is drawn to its middle.
                trust = 1 / np.sqrt(1 + (table[2, kind, k] / UNKNOWN**2) ** 2)
                total += chance
                mean += chance * trust * table[1, kind, k]
                square += chance * (trust * table[1, kind, k]) ** 2
                within += chance * trust * table[2, kind, k]
                rate += chance * rates[k]
        mean, rate = mean / total, rate / total
        between = square / total - mean**2
        # Where the data set no upper bound on the rate, two errors must reach all that fits them.
        for kind, k in np.ndindex(2, len(rates)):
            if scores[kind, k] > best - 2:
                reach = min(max(table[1, kind, k], -1.0), 1.0) - mean
                between = max(between, reach**2 / 4)
        # A value that seems to grow with the noise is not understood, nor is its correction.
        first = levels.values[0, column]
        against = max((first - mean) * np.sign(first), 0.0)
        between += (spreads.gain * rate * mean) ** 2 + (spreads.against * against) ** 2
        result[0, column], result[1, column] = mean, within / total + between
        result[2, column], result[3, column] = np.sign(mean) * np.sqrt(between / 2), rate
