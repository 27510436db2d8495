"""XLA on the CPU, through `jax.jit`. Images are tried with their channels first and last."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from problem import Floats, Problem, Solver, serve

# Orders of the axes of [batch, channels, height, width].
LAYOUTS = ((0, 1, 2, 3), (0, 2, 3, 1))
Layout = tuple[int, ...]


def set_up(problem: Problem) -> None:
    """XLA sizes its pool of threads when the first array is made."""
    os.environ["NPROC"] = str(problem.threads)
    jax.config.update("jax_platforms", "cpu")


def finished(function: Callable[..., jax.Array], *arguments: object) -> jax.Array:
    return function(*arguments).block_until_ready()


def channels_first(layout: Layout, images: jax.Array) -> Floats:
    return np.asarray(images).transpose(np.argsort(layout))


def normal_pooled(
    layout: Layout, epsilon: float, x: jax.Array, scale: jax.Array, shift: jax.Array
) -> jax.Array:
    others = tuple(place for place, axis in enumerate(layout) if axis != 1)
    # The variance as Flax takes it, from one pass.
    mean = x.mean(others, keepdims=True)
    variance = (x * x).mean(others, keepdims=True) - mean * mean
    factor = jnp.expand_dims(scale, others) * jax.lax.rsqrt(variance + epsilon)
    active = jax.nn.relu((x - mean) * factor + jnp.expand_dims(shift, others))
    window = tuple(2 if axis > 1 else 1 for axis in layout)
    return jax.lax.reduce_window(active, -jnp.inf, jax.lax.max, window, window, "VALID")


def batch_norm_pool(problem: Problem) -> Iterator[Solver]:
    set_up(problem)
    scale, shift = jnp.asarray(problem.arrays["scale"]), jnp.asarray(problem.arrays["shift"])
    for layout in LAYOUTS:
        chain = jax.jit(partial(normal_pooled, layout, float(problem.arrays["epsilon"])))
        x = jnp.asarray(problem.arrays["x"].transpose(layout))
        yield Solver(partial(finished, chain, x, scale, shift), partial(channels_first, layout))


if __name__ == "__main__":
    serve(f"JAX {jax.__version__}", {"batch_norm_pool": batch_norm_pool})
