#!/usr/bin/env python3
"""Derives the constants and polynomials of kernels/math/. Needs mpmath.

    scripts/fit_math.py | clang-format-19 --assume-filename=c.hpp > kernels/math/coefficients.hpp

Each polynomial is the weighted minimax fit, by the Remez exchange, of the lowest degree that meets
its tolerance. A change here changes results, and so the numerics version.
"""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any  # mpmath's numbers carry no annotations
Function = Callable[[Real], Real]

WORKING_BITS = 256
GRID_POINTS = 600  # even, so that no point falls on the centre of a symmetric interval
EXCHANGES = 12
TWO_OVER_PI_WORDS = 20  # a zero word, then enough for the largest f64 and a 192-bit window

TANH_SPLIT = 0.75
ERF_SPLIT = 1.0


@dataclass(frozen=True)
class Format:
    """A floating type."""

    name: str
    digits: int
    suffix: str

    def round(self, value: Real) -> Real:
        with mp.workprec(self.digits):
            return +mp.mpf(value)

    def literal(self, value: Real) -> str:
        return re.sub(r"\.?0*p", "p", float(self.round(value)).hex()) + self.suffix

    def split(self, value: Real, count: int) -> list[Real]:
        """Numbers of this type, each the rounding of what those before it leave of value."""
        parts: list[Real] = []
        for _ in range(count):
            parts.append(self.round(value - sum(parts)))
        return parts


F32 = Format("f32", 24, "F")
F64 = Format("f64", 53, "")


@dataclass(frozen=True)
class Series:
    """A function to fit. The weight turns its error into the relative error of the result."""

    name: str
    meaning: str
    function: Function
    weight: Function
    interval: tuple[Real, Real]
    tolerance: float  # in units of 2^-digits


def erf_limit(target: Format) -> Real:
    """A little past the argument from which erf rounds to 1."""
    return mp.ceil(16 * mp.erfinv(1 - mp.ldexp(1, -target.digits - 2))) / 16


def odd_series(name: str, function: Function, limit: Real, tolerance: float) -> Series:
    """The P of f(x) = x + x^3 P(x^2)."""
    return Series(
        name,
        f"{name}(x) = x + x^3 P(x^2), for |x| up to {mp.nstr(limit, 4)}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2),
        tolerance,
    )


def all_series(target: Format) -> list[Series]:
    # A rounded quotient can leave a reduced argument slightly outside its ideal range.
    half_ln2 = mp.ln2 / 2 * 1.001
    quarter_pi = mp.pi / 4 * 1.005
    root_two = mp.sqrt(2)
    # Where erfc is negligible its logarithm must still be roughly right.
    erfc_floor = mp.ldexp(1, 3 - target.digits)
    return [
        Series(
            "exp",
            "exp(x) = 1 + x + x^2 P(x), for |x| up to ln(2) / 2",
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.exp(x),
            (-half_ln2, half_ln2),
            0.1,
        ),
        Series(
            "log",
            "log(1 + x) = x + x^2 P(x), for 1 + x from sqrt(1/2) to sqrt(2)",
            lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / abs(mp.log1p(x)),
            (1 / root_two - 1, root_two - 1),
            0.15,
        ),
        Series(
            "atanh",
            "atanh(x) = x + x^3 / 3 + x^5 P(x^2), for |x| up to (sqrt(2) - 1) / (sqrt(2) + 1)",
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z**2,
            (0, ((root_two - 1) / (root_two + 1)) ** 2),
            0.0002,  # power magnifies this error up to 745 times
        ),
        odd_series("tanh", mp.tanh, mp.mpf(TANH_SPLIT), 0.25),
        Series(
            "erf",
            "erf(x) = x + x P(x^2), for |x| up to kErfSplit",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            (0, ERF_SPLIT**2),
            0.25,
        ),
        Series(
            "log_erfc",
            "log(1 - erf(x)) = P(x - kErfSplit), for x from kErfSplit to kErfLimit",
            lambda t: mp.log(mp.erfc(t + ERF_SPLIT)),
            lambda t: mp.erfc(t + ERF_SPLIT) + erfc_floor,
            (0, erf_limit(target) - ERF_SPLIT),
            0.25,
        ),
        odd_series("sin", mp.sin, quarter_pi, 0.15),
        Series(
            "cos",
            f"cos(x) = 1 + x^2 P(x^2), for |x| up to {mp.nstr(quarter_pi, 4)}",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            (0, quarter_pi**2),
            0.15,
        ),
        odd_series("tan", mp.tan, quarter_pi, 0.15),
        odd_series("atan", mp.atan, mp.mpf(1), 0.15),
    ]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The positions of `count` large errors that alternate in sign."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(
    grid: list[Real], values: list[Real], weights: list[Real], terms: int
) -> tuple[list[Real], Real]:
    """The best coefficients on the grid, constant first, and their largest weighted error."""
    reference = [(2 * i + 1) * len(grid) // (2 * terms + 3) for i in range(terms + 1)]
    for _ in range(EXCHANGES):
        rows = [
            [grid[i] ** k for k in range(terms)] + [(-1) ** row / weights[i]]
            for row, i in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in reference])
        errors = [
            weight * (mp.polyval(coefficients[::-1], x) - value)
            for x, value, weight in zip(grid, values, weights, strict=True)
        ]
        worst = max(abs(error) for error in errors)
        if worst < 1.01 * abs(level):
            break
        reference = alternating_peaks(errors, terms + 1)
    return coefficients, worst


def fit(series: Series, target: Format) -> list[Real]:
    low, high = series.interval
    angles = [(i + mp.mpf(0.5)) / GRID_POINTS for i in range(GRID_POINTS)]
    grid = [low + (high - low) * (1 - mp.cospi(angle)) / 2 for angle in angles]
    values = [series.function(x) for x in grid]
    weights = [series.weight(x) for x in grid]
    terms = 2
    while True:
        coefficients, error = remez(grid, values, weights, terms)
        if error < mp.ldexp(series.tolerance, -target.digits):
            return coefficients
        terms += 1


def print_constants(target: Format) -> None:
    def pair(value: Real) -> str:
        return "{" + ", ".join(target.literal(part) for part in target.split(value, 2)) + "}"

    scalars = {
        "kLog2E": 1 / mp.ln2,
        "kSqrtHalf": mp.sqrt(0.5),
        "kTwoOverPi": 2 / mp.pi,
        "kHalfPiRest": target.split(mp.pi / 2, 3)[2],
        "kTanhSplit": TANH_SPLIT,
        "kErfSplit": ERF_SPLIT,
        "kErfLimit": erf_limit(target),
    }
    pairs = {"kLn2": +mp.ln2, "kThird": mp.mpf(1) / 3, "kHalfPi": mp.pi / 2}
    print(f"template <> struct Constants<{target.name}> {{")
    for name, value in pairs.items():
        print(f"static constexpr Pair<{target.name}> {name}{pair(value)};")
    for name, value in scalars.items():
        print(f"static constexpr {target.name} {name} = {target.literal(value)};")
    print("};\n")


def print_series(single: Series, double: Series) -> None:
    def call(series: Series, target: Format) -> str:
        return f"return horner(x, {', '.join(target.literal(c) for c in fit(series, target))});"

    print(f"/// The P of {single.meaning}.")
    print(f"template <Floating T> TOPOS_FN T {single.name}_series(T x) {{")
    print(f"if constexpr (kSame<T, f32>) {{ {call(single, F32)} }}")
    print(f"else {{ {call(double, F64)} }} }}\n")


def print_two_over_pi() -> None:
    bits = 64 * (TWO_OVER_PI_WORDS - 1)
    with mp.workprec(bits + WORKING_BITS):
        digits = int(mp.floor(mp.ldexp(2 / mp.pi, bits)))
    words = [(digits >> shift) % 2**64 for shift in range(bits, -1, -64)]
    print("/// 2 / pi in base 2^64; word 0 is its integer part.")
    print("TOPOS_FN u64 two_over_pi_word(int index) {")
    print(f"static constexpr u64 kWords[] = {{{', '.join(f'0x{w:016X}' for w in words)}}};")
    print("return kWords[index]; }\n")


def main() -> None:
    mp.prec = WORKING_BITS
    print("// Written by scripts/fit_math.py: change that, not this.\n")
    print("#pragma once\n")
    print('#include "kernels/math/extended.hpp"')
    print('#include "kernels/math/types.hpp"\n')
    print("namespace topos::math::detail {\n")
    print("/// kHalfPiRest is what the two parts of kHalfPi leave of pi / 2.")
    print("template <Floating T> struct Constants;\n")
    print_constants(F32)
    print_constants(F64)
    for single, double in zip(all_series(F32), all_series(F64), strict=True):
        print_series(single, double)
    print_two_over_pi()
    print("}  // namespace topos::math::detail")


if __name__ == "__main__":
    main()
