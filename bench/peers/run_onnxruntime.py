"""ONNX Runtime on the CPU with all its graph optimisations, on the file that topos loaded."""

import sys
from collections.abc import Iterator

import onnxruntime
from problem import Problem, Solver, serve


def model(problem: Problem) -> Iterator[Solver]:
    if problem.models is None:
        sys.exit(f"{problem.family} needs --models")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = problem.threads
    session = onnxruntime.InferenceSession(
        problem.models / f"{problem.family}.onnx", options, providers=["CPUExecutionProvider"]
    )
    yield Solver(lambda: session.run(None, problem.arrays)[0])


if __name__ == "__main__":
    serve(onnxruntime.__version__, dict.fromkeys(("resnet18", "resnet50", "minilm"), model))
