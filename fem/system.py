"""The unknowns of a contact problem, their elastic forces, and the factorised Newton matrix."""

import numpy as np
from scipy import sparse

from anatomy.meshes import linked_groups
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
        body = linked_groups(problem.tetrahedra[:, [0, 1, 0, 2, 0, 3]].reshape(-1, 2), len(free))
        self._sum_of = np.zeros(self.size, dtype=int)
        self._sum_of[unknown.ravel()[rows]] = 3 * body[rows // 3] + rows % 3
        self._bodies = int(body.max()) + 1

        springs = problem.springs
        spring = np.repeat(np.arange(len(springs.nodes)), 3)
        shape = (len(springs.nodes), free.size)
        components = (3 * springs.nodes[:, None] + np.arange(3)).ravel()
        at_node = sparse.csr_array((springs.directions.ravel(), (spring, components)), shape) @ self._expand
        anchors = sparse.csr_array(springs.directions * springs.on_condyle[:, None])
        self.stretch = at_node - anchors @ sparse.eye_array(3, self.size, k=self.size - 3)
        self._springs = (self.stretch.T @ sparse.diags_array(springs.stiffness_n_per_mm) @ self.stretch).tocsr()

        # Contact adds only to each node's own 3 × 3 block, and to the condyle's.
        blocks = np.vstack([unknown, np.arange(self.size - 3, self.size)])
        row, column = np.broadcast_arrays(blocks[:, :, None], blocks[:, None, :])
        self._in_matrix = (column >= 0) & (row >= column)
        self._block_entries = row[self._in_matrix], column[self._in_matrix]
        self._assemble(np.zeros(self.size))

    def _assemble(self, unknowns: Floats) -> None:
        """The elastic matrix and its symbolic factorisation. Under the linear law, one of each serves every solve."""
        tissues = self._elasticity.stiffness(self.displacement_mm(unknowns))
        self._stiffness = (self._gather @ tissues @ self._expand + self._springs).tocsr()
        # Multiplying by this matrix is bound by memory, so short indices make it faster.
        self._stiffness.indices, self._stiffness.indptr = sparse.safely_cast_index_arrays(self._stiffness)
        lower, (row, column) = sparse.tril(self._stiffness, format="coo"), self._block_entries
        places = np.r_[lower.row, row].astype(np.int32), np.r_[lower.col, column].astype(np.int32)
        matrix = sparse.csc_array((np.r_[lower.data, np.zeros(len(row))], places), lower.shape)
        self._entries = matrix.data
        keys = np.repeat(np.arange(self.size), np.diff(matrix.indptr)) * self.size + matrix.indices
        self._slots = np.searchsorted(keys, column * self.size + row)
        self.factor = Cholesky(matrix)

    def displacement_mm(self, unknowns: Floats) -> Floats:
        return (self._expand @ unknowns).reshape(-1, 3)

    def gather(self, forces_n: Floats) -> Floats:
        return self._gather @ forces_n.ravel()

    def net_forces_n(self, forces_n: Floats) -> Floats:
        """The sum (bodies, 3) of the forces on each connected body."""
        return np.bincount(self._sum_of, forces_n, 3 * self._bodies).reshape(-1, 3)

    def elastic_forces_n(self, unknowns: Floats) -> Floats:
        if self._elasticity.finite_strain:
            return self.gather(self._elasticity.forces_n(self.displacement_mm(unknowns))) + self._springs @ unknowns
        return self._stiffness @ unknowns

    def factorise(self, unknowns: Floats, node_blocks: Floats, condyle_block: Floats) -> None:
        if self._elasticity.finite_strain and unknowns.any():
            self._assemble(unknowns)
        added = np.concatenate([node_blocks, condyle_block[None]])[self._in_matrix]
        self.factor.factorise(self._entries + np.bincount(self._slots, added, len(self._entries)))
