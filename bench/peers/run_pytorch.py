"""PyTorch in its eager mode, on the CPU or a GPU. Images are tried in both of its layouts."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import torch
from problem import Problem, Solver, serve
from torch.nn import functional

LAYOUTS = (torch.contiguous_format, torch.channels_last)


def set_up(problem: Problem) -> torch.device:
    torch.set_num_threads(problem.threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # By default, cuDNN rounds the factors of an f32 convolution to 11 bits.
    torch.backends.cudnn.allow_tf32 = False
    # PyTorch calls an AMD card "cuda" too.
    return torch.device(problem.device.replace("hip", "cuda"))


def solver_of(compute: Callable[[], torch.Tensor]) -> Solver:
    def run() -> torch.Tensor:
        result = compute()
        if result.is_cuda:
            torch.cuda.synchronize(result.device)
        return result

    return Solver(run, lambda result: result.cpu().numpy())


def sparse_network(problem: Problem) -> Iterator[Solver]:
    """The CSR product, between two buffers that are allocated once."""
    device = set_up(problem)
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")
    matrices = [
        torch.sparse_csr_tensor(
            *map(torch.from_numpy, (matrix.offsets, matrix.columns, matrix.values)),
            size=matrix.shape,
            check_invariants=True,
        ).to(device)
        for matrix in problem.matrices()
    ]
    first = torch.from_numpy(problem.arrays["x"]).T.contiguous().to(device)
    tallest = max(matrix.shape[0] for matrix in matrices)
    buffers = torch.zeros((2, tallest, first.shape[1]), device=device)
    bias, cap = float(problem.arrays["bias"]), float(problem.arrays["cap"])

    def through_layers() -> torch.Tensor:
        y = first
        for layer, matrix in enumerate(matrices):
            into = buffers[layer % 2, : matrix.shape[0]]
            y = into.addmm_(matrix, y, beta=0).add_(bias).clamp_(0, cap)
        return y

    yield solver_of(through_layers)


def batch_norm_pool(problem: Problem, compiled: bool = False) -> Iterator[Solver]:
    device = set_up(problem)
    images, scale, shift = (
        torch.from_numpy(problem.arrays[name]).to(device) for name in ("x", "scale", "shift")
    )
    epsilon = float(problem.arrays["epsilon"])

    def chain(x: torch.Tensor) -> torch.Tensor:
        normal = functional.batch_norm(x, None, None, scale, shift, training=True, eps=epsilon)
        return functional.max_pool2d(normal.relu_(), 2)

    function = torch.compile(chain, fullgraph=True, dynamic=False) if compiled else chain
    for layout in LAYOUTS:
        yield solver_of(partial(function, images.contiguous(memory_format=layout)))


def classifier(source: str, problem: Problem) -> Iterator[Solver]:
    """Each batch norm is folded into its convolution beforehand."""
    import timm
    from torch.fx.experimental.optimization import fuse

    device = set_up(problem)
    model = fuse(timm.create_model(source, pretrained=True).eval())
    images = torch.from_numpy(problem.arrays["x"])
    for layout in LAYOUTS:
        model.to(device, memory_format=layout)
        yield solver_of(partial(model, images.to(device, memory_format=layout)))


if __name__ == "__main__":
    serve(
        torch.__version__,
        {
            "sparse_network": sparse_network,
            "batch_norm_pool": batch_norm_pool,
            "resnet18": partial(classifier, "resnet18.a1_in1k"),
            "resnet50": partial(classifier, "resnet50.a1_in1k"),
        },
    )
