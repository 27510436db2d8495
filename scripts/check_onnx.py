#!/usr/bin/env python3
"""Checks the ONNX import against what CI cannot hold: current node tests and real models.

Needs a release build, and `pip install -r bench/peers/requirements.txt`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from fetch_models import fetch
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).resolve().parent.parent / "bench/peers"))
from agreement import TOLERANCE, largest_share

Inputs = dict[str, NDArray[Any]]
Case = tuple[Path, Inputs]

PROGRAMS = Path(__file__).resolve().parent.parent / "build/release/bin"
NEWEST_OPSET = 26


def relative_tolerance(case: Any) -> float:
    """As in ONNX's own runner, which allows two steps in bf16."""
    dtypes = {str(getattr(output, "dtype", "")) for output in case.data_sets[0][1]}
    return float(max(case.rtol, 2**-6) if "bfloat16" in dtypes else case.rtol)


def expected_outputs(case: Any) -> list[Any]:
    """An expanded case writes an operator out in simpler ones, but keeps the operator's outputs.

    In f16, or with no absolute tolerance, those may not be what the graph gives when each of its
    operators is rounded once. ONNX's evaluator finds out, and its result is then expected instead.
    """
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun
    from scipy.special import softmax

    class Softmax(OpRun):  # type: ignore[misc]
        """The evaluator's own rounds four times."""

        def _run(self, x: NDArray[Any], axis: int) -> tuple[NDArray[Any]]:
            return (softmax(x.astype(np.float64), axis).astype(x.dtype),)

    inputs, stored = case.data_sets[0]
    in_f16 = isinstance(stored[0], np.ndarray) and stored[0].dtype == np.float16
    if "_expanded" not in case.name or not (in_f16 or case.atol == 0):
        return list(stored)
    feeds = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=True)}
    evaluated = ReferenceEvaluator(case.model, new_ops=[Softmax]).run(None, feeds)
    if all(
        np.allclose(found.astype(np.float64), wanted, case.rtol, case.atol, equal_nan=True)
        for found, wanted in zip(evaluated, stored, strict=True)
    ):
        return list(stored)
    print(f"{case.name}: its graph does not give its stored outputs; expecting the evaluator's")
    return list(evaluated)


def write_node_tests(folder: Path) -> None:
    """Writes the installed onnx package's cases in the layout of its older releases."""
    import onnx
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases(None):
        if any(entry.version > NEWEST_OPSET for entry in case.model.opset_import):
            continue
        data = folder / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        (data.parent / "tolerance.txt").write_text(f"{relative_tolerance(case)} {case.atol}\n")
        for stem, values in (("input", case.data_sets[0][0]), ("output", expected_outputs(case))):
            for index, value in enumerate(values):
                if isinstance(value, np.ndarray | np.generic):
                    value = onnx.numpy_helper.from_array(np.asarray(value))
                if isinstance(value, onnx.TensorProto):
                    (data / f"{stem}_{index}.pb").write_bytes(value.SerializeToString())


def check_nodes(folder: Path) -> bool:
    # Many cases overflow or divide by zero on purpose.
    with np.errstate(all="ignore"):
        write_node_tests(folder)
    command = [str(PROGRAMS / "topos_tests"), "--gtest_filter=*OnnxNodes*"]
    environment = os.environ | {"TOPOS_ONNX_NODE_TESTS": str(folder)}
    return subprocess.run(command, env=environment, check=False).returncode == 0


def export(module: Any, shape: tuple[int, ...], folder: Path, **options: bool) -> Case:
    import torch

    path = folder / "model.onnx"
    x = torch.randn(shape)
    torch.onnx.export(module.eval(), (x,), path, input_names=["x"], verbose=False, **options)
    return path, {"x": x.numpy()}


def untrained(name: str, **options: bool) -> Callable[[Path], Case]:
    def make(folder: Path) -> Case:
        import timm
        import torch

        torch.manual_seed(0)
        return export(timm.create_model(name), (1, 3, 224, 224), folder, **options)

    return make


def pretrained(name: str) -> Callable[[Path], Case]:
    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    return lambda folder: (fetch(name, folder), {"x": images})


def encoder(**options: bool) -> Callable[[Path], Case]:
    def make(folder: Path) -> Case:
        import torch

        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(128, 4, 256, activation="gelu", batch_first=True)
        return export(torch.nn.TransformerEncoder(layer, 2), (2, 24, 128), folder, **options)

    return make


def recurrent(kind: str) -> Callable[[Path], Case]:
    def make(folder: Path) -> Case:
        import torch

        torch.manual_seed(0)
        layers = getattr(torch.nn, kind)(24, 48, 2, batch_first=True, bidirectional=True)
        return export(layers, (3, 40, 24), folder, dynamo=False)

    return make


def recurrent_options(folder: Path) -> Case:
    """What PyTorch never writes: lengths, peepholes, clipping and other activations."""
    import onnx
    from onnx import helper, numpy_helper

    random = np.random.default_rng(0)
    layers: list[tuple[str, int, dict[str, Any]]] = [
        ("LSTM", 4, {"clip": 0.7}),
        ("LSTM", 4, {"input_forget": 1}),
        (
            "LSTM",
            4,
            {
                "activations": ["HardSigmoid", "Elu", "Softsign", "Sigmoid", "Tanh", "Relu"],
                "activation_alpha": [0.3, 0.8],
                "activation_beta": [0.4],
            },
        ),
        ("GRU", 3, {"clip": 0.7}),
        ("GRU", 3, {"linear_before_reset": 1}),
        (
            "RNN",
            1,
            {
                "activations": ["ScaledTanh", "LeakyRelu"],
                "activation_alpha": [0.5, 0.1],
                "activation_beta": [2.0],
            },
        ),
    ]
    nodes, weights = [], []
    for number, (kind, gates, options) in enumerate(layers):
        shapes = [(2, gates * 5, 4), (2, gates * 5, 5), (2, gates * 10), (2, 3, 5)]
        shapes += [(2, 3, 5), (2, 15)] if kind == "LSTM" else []
        names = [f"w{number}.{index}" for index in range(len(shapes))]
        for name, shape in zip(names, shapes, strict=True):
            weights.append(numpy_helper.from_array(random.uniform(-1, 1, shape).astype("f"), name))
        inputs = ["x", *names[:3], "lengths", *names[3:]]
        outputs = [f"{name}{number}" for name in ("yhc" if kind == "LSTM" else "yh")]
        options |= {"hidden_size": 5, "direction": "bidirectional"}
        nodes.append(helper.make_node(kind, inputs, outputs, **options))
    weights.append(numpy_helper.from_array(np.array([7, 1, 4], np.int32), "lengths"))
    port = helper.make_tensor_value_info
    results = [port(name, onnx.TensorProto.FLOAT, None) for node in nodes for name in node.output]
    graph = helper.make_graph(
        nodes, "layers", [port("x", onnx.TensorProto.FLOAT, (7, 3, 4))], results, weights
    )
    path = folder / "model.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path
    )
    return path, {"x": random.standard_normal((7, 3, 4), np.float32)}


LOOPS = """
<ir_version: 9, opset_import: ["": 20]>
loops (float[6, 8] x) => (float[6, 8] y, float[6, 8] sums)
<int64 zero = {0}, int64 most = {1000}, bool yes = {1}, float limit = {0.01}, float none = {0},
 float half = {0.5}, float back = {-0.75}>
{
  shape = Shape(x)
  rows = Gather(shape, zero)
  first = Gather(x, zero)
  empty = SequenceEmpty()
  last, list = Loop(rows, yes, first, empty) <body = fill (
      int64 i, bool go, float[8] state, seq(float[8]) before)
      => (bool more, float[8] next, seq(float[8]) after) {
    row = Gather(x, i)
    both = Add(state, row)
    next = Tanh(both)
    after = SequenceInsert(before, next)
    more = Identity(go)
  }>
  stacked = ConcatFromSequence<axis = 0, new_axis = 1>(list)
  y = Loop(most, yes, stacked) <body = shrink (int64 j, bool on, float[6, 8] a)
      => (bool large, float[6, 8] b) {
    total = ReduceSum<keepdims = 0>(a)
    positive = Greater(total, none)
    b = If(positive) <then_branch = halve () => (float[6, 8] c) { c = Mul(a, half) },
                      else_branch = turn () => (float[6, 8] d) { d = Mul(a, back) }>
    norm = ReduceL2<keepdims = 0>(b)
    large = Greater(norm, limit)
  }>
  end, sums = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = add (
      float[8] s, float[8] r) => (float[8] t, float[8] u) {
    t = Add(s, r)
    u = Neg(t)
  }>(last, x)
}
"""


def loops(folder: Path) -> Case:
    """A loop that fills a sequence, a loop and a branch that depend on values, and a scan."""
    import onnx

    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(LOOPS), path)
    return path, {"x": np.random.default_rng(0).standard_normal((6, 8), np.float32)}


def minilm(folder: Path) -> Case:
    path = fetch("minilm", folder)
    ids = np.random.default_rng(0).integers(30522, size=(2, 32))
    mask = np.ones_like(ids)
    mask[1, 20:] = 0
    return path, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


MODELS: dict[str, Callable[[Path], Case]] = {
    "resnet18": pretrained("resnet18"),
    "resnet50": pretrained("resnet50"),
    "minilm": minilm,
    "convnext": untrained("convnext_atto", dynamo=True),
    "convnext-script": untrained("convnext_atto", dynamo=False),
    "densenet": untrained("densenet121", dynamo=True),
    "densenet-script": untrained("densenet121", dynamo=False),
    "encoder": encoder(dynamo=True),
    "encoder-script": encoder(dynamo=False),
    "lstm": recurrent("LSTM"),
    "gru": recurrent("GRU"),
    "rnn": recurrent("RNN"),
    "recurrent-options": recurrent_options,
    "loops": loops,
}


def check_model(name: str, folder: Path) -> bool:
    import onnxruntime
    from safetensors.numpy import load_file, save_file

    path, inputs = MODELS[name](folder)
    inputs_file, results_file = folder / "inputs.safetensors", folder / "results.safetensors"
    save_file(inputs, inputs_file)
    command = [str(PROGRAMS / "topos"), "run", str(path), "--output", str(results_file)]
    for input_name in inputs:
        command += ["--input", f"{input_name}={inputs_file}"]
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode != 0:
        return False

    found = load_file(results_file)
    session = onnxruntime.InferenceSession(path)
    agrees = True
    for output, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        result = found[output.name]
        error = largest_share(result, expected, TOLERANCE)
        print(f"{name}: {output.name} {list(result.shape)} differs by {error:.1e}", flush=True)
        agrees &= error <= TOLERANCE
    return agrees


def main() -> int:
    names = ["nodes", *MODELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"some of {', '.join(names)} (default: all)")
    chosen = parser.parse_args().checks or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no check {', '.join(sorted(unknown))}")

    failed = []
    for name in chosen:
        with tempfile.TemporaryDirectory() as text:
            folder = Path(text)
            if not (check_nodes(folder) if name == "nodes" else check_model(name, folder)):
                failed.append(name)
    print(f"failed: {', '.join(failed)}" if failed else "all agree")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
