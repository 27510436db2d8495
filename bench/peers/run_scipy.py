"""SciPy's CSR product uses one thread, so a pool takes blocks of records through every layer."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy
from problem import Floats, Problem, Solver, serve

# Small enough for the cache, and large enough to hide the interpreter's share of each call.
BLOCK_RECORDS = 64


def sparse_network(problem: Problem) -> Iterator[Solver]:
    matrices = [
        scipy.sparse.csr_array((matrix.values, matrix.columns, matrix.offsets), matrix.shape)
        for matrix in problem.matrices()
    ]
    records = problem.arrays["x"]
    blocks = [
        np.ascontiguousarray(records[first : first + BLOCK_RECORDS].T)
        for first in range(0, len(records), BLOCK_RECORDS)
    ]
    bias, cap = float(problem.arrays["bias"]), float(problem.arrays["cap"])

    def through_layers(y: Floats) -> Floats:
        for matrix in matrices:
            y = matrix @ y
            y += bias
            np.clip(y, 0, cap, out=y)
        return y

    with ThreadPoolExecutor(problem.threads) as pool:
        yield Solver(lambda: list(pool.map(through_layers, blocks)), np.hstack)


if __name__ == "__main__":
    serve(scipy.__version__, {"sparse_network": sparse_network})
