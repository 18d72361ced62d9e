"""The unknowns of a contact problem, their elastic forces, and the factorised Newton matrix."""

import numpy as np
from scipy import sparse

from anatomy.model import Floats
from fem.cholesky import Cholesky
from fem.elasticity import Elasticity
from fem.problem import ContactProblem


class System:
    """The unknowns are the free components of the nodes, followed by the condyle's three translations."""

    def __init__(self, problem: ContactProblem, elasticity: Elasticity) -> None:
        self._elasticity = elasticity
        free = ~problem.fixed
        free[problem.condyle_nodes] = False
        self.size = int(free.sum()) + 3
        unknown = np.full(free.shape, -1)
        unknown[free] = np.arange(self.size - 3)
        unknown[problem.condyle_nodes] = np.arange(self.size - 3, self.size)
        unknown[problem.fixed] = -1
        rows = np.flatnonzero(unknown >= 0)
        self._expand = sparse.csr_array((np.ones(len(rows)), (rows, unknown.ravel()[rows])), (free.size, self.size))
        self._gather = self._expand.T.tocsr()

        springs = problem.springs
        spring = np.repeat(np.arange(len(springs.nodes)), 3)
        shape = (len(springs.nodes), free.size)
        components = (3 * springs.nodes[:, None] + np.arange(3)).ravel()
        at_node = sparse.csr_array((springs.directions.ravel(), (spring, components)), shape) @ self._expand
        anchors = sparse.csr_array(springs.directions * springs.on_condyle[:, None])
        self.stretch = at_node - anchors @ sparse.eye_array(3, self.size, k=self.size - 3)
        self._springs = (self.stretch.T @ sparse.diags_array(springs.stiffness_n_per_mm) @ self.stretch).tocsr()
        self._stiffness = (self._gather @ elasticity.stiffness() @ self._expand + self._springs).tocsr()

        # Contact adds only to each node's own 3 × 3 block, so one symbolic factorisation serves every solve.
        blocks = np.vstack([unknown, np.arange(self.size - 3, self.size)])
        row, column = np.broadcast_arrays(blocks[:, :, None], blocks[:, None, :])
        self._in_matrix = (column >= 0) & (row >= column)
        row, column = row[self._in_matrix], column[self._in_matrix]
        lower = sparse.tril(self._stiffness, format="coo")
        entries = np.r_[lower.data, np.zeros(len(row))]
        places = np.r_[lower.row, row].astype(np.int32), np.r_[lower.col, column].astype(np.int32)
        matrix = sparse.csc_array((entries, places), lower.shape)
        self._at_rest = matrix.data
        keys = np.repeat(np.arange(self.size), np.diff(matrix.indptr)) * self.size + matrix.indices
        self._slots = np.searchsorted(keys, column * self.size + row)
        self.factor = Cholesky(matrix)

    def displacement_mm(self, unknowns: Floats) -> Floats:
        return (self._expand @ unknowns).reshape(-1, 3)

    def gather(self, forces_n: Floats) -> Floats:
        return self._gather @ forces_n.ravel()

    def elastic_forces_n(self, unknowns: Floats) -> Floats:
        if self._elasticity.finite_strain:
            return self.gather(self._elasticity.forces_n(self.displacement_mm(unknowns))) + self._springs @ unknowns
        return self._stiffness @ unknowns

    def factorise(self, node_blocks: Floats, condyle_block: Floats) -> None:
        added = np.concatenate([node_blocks, condyle_block[None]])[self._in_matrix]
        self.factor.factorise(self._at_rest + np.bincount(self._slots, added, len(self._at_rest)))
