"""SciPy's CSR product uses one thread, so a pool takes blocks of records through every layer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy
from problem import Floats, load, parse_options, report, require_agreement

# Small enough for the cache, and large enough to hide the interpreter's share of each call.
BLOCK_RECORDS = 64


def main() -> None:
    options = parse_options()
    problem = load(options.file)
    matrices = [
        scipy.sparse.csr_array((matrix.values, matrix.columns, matrix.offsets), matrix.shape)
        for matrix in problem.matrices
    ]
    blocks = [
        np.ascontiguousarray(problem.input[:, first : first + BLOCK_RECORDS])
        for first in range(0, problem.input.shape[1], BLOCK_RECORDS)
    ]

    def through_layers(y: Floats) -> Floats:
        for matrix in matrices:
            y = matrix @ y
            y += problem.bias
            np.clip(y, 0, problem.cap, out=y)
        return y

    with ThreadPoolExecutor(options.threads) as pool:

        def run() -> list[Floats]:
            return list(pool.map(through_layers, blocks))

        require_agreement(problem, np.hstack(run()))
        report(run, options.seconds, scipy.__version__)


if __name__ == "__main__":
    main()
