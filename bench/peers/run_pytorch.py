"""PyTorch's CSR product, on the CPU or a GPU, between two buffers that are allocated once."""

import warnings

import torch
from problem import load, parse_options, report, require_agreement


def main() -> None:
    options = parse_options()
    problem = load(options.file)
    torch.set_num_threads(options.threads)
    # PyTorch calls an AMD card "cuda" too.
    device = torch.device(options.device.replace("hip", "cuda"))
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")

    matrices = [
        torch.sparse_csr_tensor(
            *map(torch.from_numpy, (matrix.offsets, matrix.columns, matrix.values)),
            size=matrix.shape,
            check_invariants=True,
        ).to(device)
        for matrix in problem.matrices
    ]
    first = torch.from_numpy(problem.input).to(device)
    tallest = max(matrix.shape[0] for matrix in matrices)
    buffers = torch.zeros((2, tallest, first.shape[1]), device=device)

    def run() -> torch.Tensor:
        y = first
        for layer, matrix in enumerate(matrices):
            into = buffers[layer % 2, : matrix.shape[0]]
            y = into.addmm_(matrix, y, beta=0).add_(problem.bias).clamp_(0, problem.cap)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return y

    require_agreement(problem, run().cpu().numpy())
    report(run, options.seconds, torch.__version__)


if __name__ == "__main__":
    main()
