"""Writes jax_values.hpp: what JAX and Optax give, in f64, for the cases of jax_test.cpp.

pip install jax optax && python tests/transforms/make_jax_values.py
"""

import math
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax

jax.config.update("jax_enable_x64", True)

Tree = Any
LABELS = jnp.array([2, 0, 1])


def wave(phase: float, *shape: int) -> Tree:
    """Irregular values that both sides can compute."""
    position = jnp.arange(math.prod(shape), dtype=jnp.float64)
    return jnp.sin(phase + position * (1.7 + 0.31 * position)).reshape(shape)


def perceptron(params: Tree, x: Tree, labels: Tree) -> Tree:
    first, bias, second = params
    logits = jnp.tanh(x @ first + bias) @ second
    targets = optax.smooth_labels(jax.nn.one_hot(labels, 3), 0.1)
    return optax.softmax_cross_entropy(logits, targets).mean()


def stage(params: Tree) -> Tree:
    x, weights, scale, shift = params
    y = jax.lax.conv_general_dilated(
        x, weights, (1, 2), ((1, 1), (2, 0)), rhs_dilation=(2, 1), feature_group_count=2
    )
    y = jax.nn.standardize(y, (0, 2, 3), epsilon=1e-5)
    y = jax.nn.relu(y * scale[:, None, None] + shift[:, None, None])
    padding = ((0, 0), (0, 0), (1, 0), (0, 0))
    y = jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 1), padding)
    return jnp.sum(y * wave(9, *y.shape))


def block(params: Tree) -> Tree:
    table, scale, shift, query, key, value, output = params
    x = jax.nn.standardize(table[LABELS], epsilon=1e-5) * scale + shift
    q, k, v = (jnp.einsum("lf,fhd->hld", x, weight) for weight in (query, key, value))
    scores = jnp.einsum("hqd,hkd->hqk", q, k) / math.sqrt(2)
    weights = jax.nn.softmax(jnp.where(jnp.tri(3, dtype=bool), scores, -jnp.inf))
    y = jnp.einsum("hqk,hkd,hdf->qf", weights, v, output)
    y = y / jnp.sqrt(jnp.mean(y * y, -1, keepdims=True) + 1e-6) * scale
    return jnp.sum(y * wave(9, 3, 4))


def ranks(x: Tree) -> Tree:
    return jax.nn.logsumexp(jnp.cumsum(jnp.sort(x)) * x) + jnp.prod(x) * jnp.var(x)


def losses(x: Tree) -> Tree:
    targets = jnp.abs(wave(2, 5))
    return jnp.sum(
        optax.sigmoid_binary_cross_entropy(x, targets)
        + optax.squared_error(x, targets) * optax.huber_loss(x, targets, delta=0.7)
    )


def cases() -> dict[str, Tree]:
    params = [wave(1, 2, 3), wave(2, 3), wave(3, 3, 3)]
    x = wave(4, 3, 2)

    def trained(optimizer: Tree) -> Tree:
        now, state = params, optimizer.init(params)
        for _ in range(5):
            change, state = optimizer.update(jax.grad(perceptron)(now, x, LABELS), state, now)
            now = optax.apply_updates(now, change)
        return now

    def both(function: Callable[..., Tree], *args: Tree) -> Tree:
        return jax.value_and_grad(function)(*args)

    heads = [wave(phase, 4, 2, 2) for phase in (4, 5, 6)]
    schedule = optax.warmup_cosine_decay_schedule(0, 0.1, 2, 4, 0.01)
    return {
        "perceptron": both(perceptron, params, x, LABELS),
        "examples": jax.vmap(jax.grad(perceptron), (None, 0, 0))(params, x, LABELS),
        "stage": both(stage, [wave(1, 2, 2, 5, 3), wave(2, 4, 1, 2, 2), wave(3, 4), wave(4, 4)]),
        "block": both(block, [wave(1, 3, 4), wave(2, 4), wave(3, 4), *heads, wave(7, 2, 2, 4)]),
        "hessian": jax.hessian(ranks)(wave(1, 4)),
        "losses": both(losses, wave(1, 5) * 3),
        "sgd": trained(optax.sgd(0.1, 0.9)),
        "nesterov": trained(
            optax.chain(optax.add_decayed_weights(0.1), optax.sgd(0.1, 0.5, nesterov=True))
        ),
        "adam": trained(optax.adam(0.1)),
        "adamw": trained(
            optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(schedule, weight_decay=0.2))
        ),
    }


def main() -> None:
    lines = [
        f"// Written by make_jax_values.py, with JAX {jax.__version__} and Optax "
        f"{optax.__version__}.",
        "\n#pragma once\n\n#include <map>\n#include <string>\n#include <vector>\n",
        "// clang-format off",
        "inline const std::map<std::string, std::vector<double>> kJaxValues{",
    ]
    for name, tree in cases().items():
        values = [f"{v:.12g}" for leaf in jax.tree.leaves(tree) for v in leaf.ravel().tolist()]
        text = f'{{"{name}", {{{", ".join(values)}}}}},'
        lines += textwrap.wrap(
            text, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )
    lines += ["};", "// clang-format on", ""]
    Path(__file__).with_name("jax_values.hpp").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
