#pragma once

// What the rows of elementwise_rows.hpp give the rest of the library.

#include "core/program/primitive.hpp"
#include "topos/api.hpp"
#include "topos/operand.hpp"

namespace topos::detail {

enum class ElementwiseKind : std::uint8_t {
  /// A backward pass repeats it.
  cheap,
  /// A backward pass reads its result from memory.
  costly,
  /// It is cheap, and may have `Ties`.
  tied,
  /// It is cheap, and gives bools.
  comparison,
};

struct ElementwiseRow {
  const Primitive* primitive;
  ElementwiseKind kind;
  std::string_view stablehlo;
};

TOPOS_API std::span<const ElementwiseRow> elementwise_rows();

/// Applies a row's primitive. Gives the operands one dtype and one shape, and rounds f16 and bf16
/// results.
TOPOS_API Tensor map(const Primitive& primitive, std::initializer_list<Operand> operands,
                     const Attributes& attributes = {});

/// `math::threefry` of u64 keys and counters.
Tensor threefry_bits(const Operand& keys, const Operand& counters);

}  // namespace topos::detail
