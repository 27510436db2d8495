"""PyTorch in its eager mode, on the CPU or a GPU. Images are tried in both of its layouts."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from problem import GRADIENT_TOLERANCE, Csr, Floats, Problem, Solver, end_to_end, serve
from torch.nn import functional

LAYOUTS = (torch.contiguous_format, torch.channels_last)


def set_up(problem: Problem, trains: bool = False) -> torch.device:
    torch.set_num_threads(problem.threads)
    torch.set_grad_enabled(trains)
    torch.backends.cudnn.benchmark = True
    # By default, cuDNN rounds the factors of an f32 convolution to 11 bits.
    torch.backends.cudnn.allow_tf32 = False
    # PyTorch calls an AMD card "cuda" too.
    return torch.device(problem.device.replace("hip", "cuda"))


def solver_of(compute: Callable[[], torch.Tensor], device: torch.device) -> Solver:
    return Solver(awaited(compute, device), lambda result: result.cpu().numpy())


def awaited(compute: Callable[[], object], device: torch.device) -> Callable[[], object]:
    def run() -> object:
        result = compute()
        torch.cuda.synchronize(device)
        return result

    return run if device.type == "cuda" else compute


def on_host(tensors: Sequence[torch.Tensor]) -> Floats:
    return end_to_end(tensor.detach().cpu() for tensor in tensors)


def sparse_tensor(matrix: Csr, device: torch.device) -> torch.Tensor:
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")
    arrays = map(torch.from_numpy, (matrix.offsets, matrix.columns, matrix.values))
    return torch.sparse_csr_tensor(*arrays, size=matrix.shape, check_invariants=True).to(device)


def sparse_network(problem: Problem) -> Iterator[Solver]:
    """The CSR product, between two buffers that are allocated once."""
    device = set_up(problem)
    matrices = [sparse_tensor(matrix, device) for matrix in problem.matrices()]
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

    yield solver_of(through_layers, device)


def sparse_layer(problem: Problem) -> Iterator[Solver]:
    """The three CSR kernels, called by hand. The transposed matrix is made beforehand."""
    device = set_up(problem)
    weight = sparse_tensor(problem.matrices()[0], device)
    transposed = weight.t().to_sparse_csr()
    x, dy = (
        torch.from_numpy(problem.arrays[name]).T.contiguous().to(device) for name in ("x", "dy")
    )

    def both_ways() -> list[torch.Tensor]:
        sampled = torch.sparse.sampled_addmm(weight, x, dy.T, beta=0)
        return [(transposed @ x).T, (weight @ dy).T, sampled.values()]

    yield Solver(awaited(both_ways, device), on_host)


def trainer(problem: Problem, layout: torch.memory_format) -> Solver:
    device = set_up(problem, trains=True)

    def placed(array: Floats) -> torch.Tensor:
        tensor = torch.tensor(array, device=device)
        return tensor.to(memory_format=layout) if tensor.ndim == 4 else tensor

    parameters = [placed(array).requires_grad_() for array in problem.parameters()]
    stages, (head, head_bias) = (parameters[0:3], parameters[3:6]), parameters[6:]
    running = [(torch.zeros_like(stage[1]), torch.ones_like(stage[1])) for stage in stages]
    images, labels = placed(problem.arrays["x"]), placed(problem.arrays["labels"])
    optimizer = torch.optim.AdamW(parameters, float(problem.arrays["rate"]), fused=True)

    def step() -> list[torch.Tensor]:
        x = images
        for (weight, scale, shift), statistics in zip(stages, running, strict=True):
            x = functional.conv2d(x, weight, padding=1)
            x = functional.batch_norm(x, *statistics, scale, shift, training=True)
            x = functional.max_pool2d(x.relu_(), 2)
        optimizer.zero_grad()
        functional.cross_entropy(torch.addmm(head_bias, x.flatten(1), head), labels).backward()
        optimizer.step()
        return [optimizer.state[parameter]["exp_avg"] for parameter in parameters]

    return Solver(awaited(step, device), on_host, GRADIENT_TOLERANCE)


def training_step(problem: Problem) -> Iterator[Solver]:
    return (trainer(problem, layout) for layout in LAYOUTS)


def tiny_call(problem: Problem) -> Iterator[Solver]:
    device = set_up(problem)
    x = torch.from_numpy(problem.arrays["x"]).to(device)
    yield solver_of(lambda: 2 * x + 1, device)


def eager(operation: Callable[[torch.Tensor], torch.Tensor], problem: Problem) -> Iterator[Solver]:
    device = set_up(problem)
    yield solver_of(partial(operation, torch.from_numpy(problem.arrays["x"]).to(device)), device)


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
        yield solver_of(partial(function, images.contiguous(memory_format=layout)), device)


def classifier(source: str, problem: Problem) -> Iterator[Solver]:
    """Each batch norm is merged into its convolution beforehand."""
    import timm
    from torch.fx.experimental.optimization import fuse

    device = set_up(problem)
    model = fuse(timm.create_model(source, pretrained=True).eval())
    images = torch.from_numpy(problem.arrays["x"])
    for layout in LAYOUTS:
        model.to(device, memory_format=layout)
        yield solver_of(partial(model, images.to(device, memory_format=layout)), device)


if __name__ == "__main__":
    serve(
        torch.__version__,
        {
            "sparse_network": sparse_network,
            "sparse_layer": sparse_layer,
            "training_step": training_step,
            "tiny_call": tiny_call,
            "eager_add": partial(eager, lambda x: x + x),
            "eager_scale": partial(eager, lambda x: x * 2),
            "eager_sum": partial(eager, lambda x: x.sum(1)),
            "eager_matmul": partial(eager, lambda x: x @ x),
            "eager_softmax": partial(eager, lambda x: x.softmax(1)),
            "batch_norm_pool": batch_norm_pool,
            "resnet18": partial(classifier, "resnet18.a1_in1k"),
            "resnet50": partial(classifier, "resnet50.a1_in1k"),
        },
    )
