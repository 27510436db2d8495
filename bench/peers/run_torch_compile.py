"""PyTorch's compiler, which writes Triton for a GPU and C++ for the CPU."""

from functools import partial

import torch
from problem import serve
from run_pytorch import batch_norm_pool

if __name__ == "__main__":
    serve(torch.__version__, {"batch_norm_pool": partial(batch_norm_pool, compiled=True)})
