"""One routed layer of commuting two-body terms, free of angles and axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

ZZ, SWAP, ZZ_SWAP, CNOT, PHASE = range(5)


@dataclass(frozen=True, eq=False)
class Network:
    """Gates that serve every edge once. Run backwards, they serve every edge again.

    Attributes:
        gates: (K, 4) rows of kind, site, second site, edge. ZZ and ZZ_SWAP serve the edge
            between the nodes on their sites. PHASE serves one whose parity is on its site, which
            it names twice. CNOT names the control first. The edge is -1 where there is none.
        start: (n,) the site of each node before the gates.
        end: (n,) the site of each node after them.
        blanks: Whether the other sites are known to be in |0>. If not, their states are kept too.
    """

    gates: np.ndarray
    start: np.ndarray
    end: np.ndarray
    blanks: bool = True

    @property
    def nbytes(self) -> int:
        """About the memory that it and its edges hold."""
        return 4 * self.gates.nbytes + 1000

    def reversed(self) -> Network:
        """Return the network that retraces this one."""
        return Network(np.ascontiguousarray(self.gates[::-1]), self.end, self.start, self.blanks)

    def moved(self, sites: np.ndarray) -> Network:
        """Return the network with each site s replaced by sites[s]."""
        gates = self.gates.copy()
        gates[:, 1:3] = sites[gates[:, 1:3]]
        return Network(gates, sites[self.start], sites[self.end], self.blanks)
