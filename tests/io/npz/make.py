"""Writes the archives beside this script, for npz_test.cpp, with NumPy 2.4 and SciPy 1.17."""

from pathlib import Path

import numpy as np
from scipy import sparse

here = Path(__file__).parent
matrix = np.array(
    [[1, 0, 0, 2, 0, 0], [0, 0.5, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [-3, 0, 0, 0, 4, 0]]
)

for layout in ("csr", "csc", "coo", "bsr", "dia"):
    options = {"blocksize": (2, 3)} if layout == "bsr" else {}
    for kind, dtype, compressed in (("matrix", "f8", True), ("array", "f4", False)):
        made = getattr(sparse, f"{layout}_{kind}")(matrix.astype(dtype), **options)
        sparse.save_npz(here / f"{layout}_{kind}.npz", made, compressed=compressed)

repeats = sparse.coo_array((np.array([5, 1, 2], "i1"), ([1, 0, 1], [1, 0, 1])), shape=(2, 2))
sparse.save_npz(here / "repeats.npz", repeats)
sparse.save_npz(here / "vector.npz", sparse.csr_array(matrix[0]))
sparse.save_npz(here / "three_axes.npz", sparse.coo_array(matrix.reshape(2, 2, 6)))
np.savez_compressed(
    here / "bad_index.npz", format="csr", shape=[1, 2], data=[1.0], indices=[2], indptr=[0, 1]
)

x, ids = np.asfortranarray(matrix.astype("f4")), np.array([7, -8])
np.savez(here / "savez.npz", x=x, ids=ids)
np.savez_compressed(here / "with_words.npz", x=x, ids=ids, words=["cat", "dog"])
np.savez_compressed(here / "one_array.npz", matrix)
