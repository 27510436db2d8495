#pragma once

// What the primitives' checks are written in. Each `expect` throws InputError.

#include <algorithm>

#include "core/program/items.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {

/// `wanted` completes "expected".
inline void expect(bool holds, std::string_view wanted) {
  if (!holds) fail("expected {}", wanted);
}

/// Whether two forms are equal but for where they lie.
inline bool same_type(const Form& a, const Form& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.capacity == b.capacity && a.block == b.block;
}

inline void expect_forms(std::span<const Form> found, std::span<const Form> wanted,
                         std::string_view what) {
  if (!std::ranges::equal(found, wanted, same_type))
    fail("expected {} ({}), found ({})", what, fmt::join(wanted, ", "), fmt::join(found, ", "));
}

inline void expect_signature(const ProgramRef& body, std::span<const Form> takes,
                             std::span<const Form> gives) {
  expect_forms(parameter_forms(*body), takes, "a body that takes");
  expect_forms(output_forms(*body), gives, "a body that gives");
}

inline void expect_dense(std::span<const Form> forms) {
  expect(std::ranges::none_of(forms, &Form::is_pattern), "a dense value in place of a pattern");
}

inline void expect_compute_dtype(const Form& x) {
  expect(compute_dtype(x.dtype) == x.dtype, "f32 in place of f16 and bf16");
}

inline void expect_accumulator_dtype(const Form& x) {
  expect(x.dtype != DType::boolean && accumulator_dtype(x.dtype) == x.dtype,
         "numbers of 32 or 64 bits");
}

inline void expect_factors(const Form& left, const Form& right) {
  expect_accumulator_dtype(left);
  expect(left.dtype == right.dtype, "factors of one dtype");
}

inline void expect_axis(int axis, int rank) {
  expect(axis >= 0 && axis < rank, "an axis that exists");
}

inline void expect_elements(const Form& x) {
  expect(x.shape.elements() > 0, "an operand with elements");
}

inline void expect_reduced_axes(const Axes& axes, const Shape& shape) {
  expect(!axes.empty() && std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
         "one axis or more, ascending");
  for (const int axis : axes) {
    expect_axis(axis, shape.rank());
    expect(shape[axis] > 0, "no empty axis to be reduced");
  }
}

/// The check of a primitive whose operands, if it has several, have one dtype and shape.
inline void check_alike(const Application& at) {
  expect(std::ranges::all_of(at.x, [&](const Form& each) { return same_type(each, at.x[0]); }),
         "operands of one dtype and shape");
}

}  // namespace topos::detail
