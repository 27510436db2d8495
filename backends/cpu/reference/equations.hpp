#pragma once

// The specification: each family of primitives as plain loops over whole arrays.

#include "backends/cpu/loop.hpp"
#include "core/program/primitive.hpp"
#include "core/tensor/buffer.hpp"
#include "core/tensor/pattern.hpp"

namespace topos::detail::reference {

/// A dense operand.
struct Array {
  DType dtype;
  const Shape& shape;
  const void* data;

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }
};

/// Copies the elements of a view of `shape` into row-major order.
void copy_view(const void* operand, DType dtype, const Shape& shape, const Strides& view,
               void* out);

void gather(const Array& table, const Array& indices, int axis, void* out);
void concatenate(std::span<const Array> pieces, int axis, void* out);
void pad(const Array& operand, const Array& fill, const Borders& borders, const Shape& shape,
         void* out);
void running_sum(const Array& operand, void* out);
void argsort(const Array& keys, std::int64_t* out);
void scatter(Write write, const Array& base, const Array& indices, const Array& updates, void* out);

void fold(const Array& windows, const Folding& folding, const Shape& shape, void* out);

void reduce(const Reduction& reduction, const Array& operand, void* out);
void moments(const Reduction& reduction, bool stays_shrunk, const Array& operand, void* out);

void matmul(const Array& left, const Array& right, void* out);

void sparse_matmul(SparseSide side, bool is_transposed, const Pattern& pattern, const void* values,
                   const Array& dense, void* out);

void sampled_matmul(const Pattern& pattern, const Array& left, const Array& right, void* out);

void run_circuit(const Layered& layered, std::span<const Array> operands, float* out);

}  // namespace topos::detail::reference
