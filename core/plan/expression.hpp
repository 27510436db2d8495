#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/plan/access.hpp"
#include "core/program/program.hpp"

namespace topos::detail {

/// The most nodes in one expression. It bounds a kernel's registers and its compile time.
inline constexpr std::size_t kMostNodes = 96;

/// Elementwise work and views, fused: a scalar function of a step's flat index.
struct Expression {
  struct Node {
    enum class Kind : std::uint8_t {
      /// The element of `value` that `access` gives.
      load,
      /// The position that `access` gives, as an i64.
      index,
      /// A load that goes further by `along.stride` times its operand, an i64 below `along.length`.
      gather,
      /// What the step itself computed at this index. Only an epilogue has one.
      result,
      /// An elementwise `primitive` of earlier nodes.
      apply,
    };

    Kind kind;
    DType dtype;
    ValueId value{};
    Access access;
    const Primitive* primitive = nullptr;
    std::vector<std::size_t> operands;
    Access::Axis along{1, 0};

    bool reads_value() const { return kind == Kind::load || kind == Kind::gather; }

    bool operator==(const Node&) const = default;
  };

  /// Operands stand before their readers, and the last node is the expression's value.
  std::vector<Node> nodes;

  /// The epilogue that changes nothing.
  static Expression result(DType dtype) { return {{{Node::Kind::result, dtype}}}; }

  DType dtype() const { return nodes.back().dtype; }
  /// For a load that may be followed by casts: the dtype before the last of them.
  DType dtype_before_cast() const { return nodes.end()[nodes.size() > 1 ? -2 : -1].dtype; }
  bool is_result() const { return nodes.back().kind == Node::Kind::result; }
  /// How many arithmetic operations it makes at one index.
  double operations() const {
    double count = 0;
    for (const Node& node : nodes) {
      if (node.primitive != nullptr) count += node.primitive->name == "fma" ? 2 : 1;
    }
    return count;
  }
  /// The load, if the expression is nothing else.
  const Node* only_load() const {
    return nodes.back().kind == Node::Kind::load ? &nodes.back() : nullptr;
  }
};

/// All that a step reads. Each kind of step declares it, and the lifetimes of buffers follow.
struct Reads {
  /// Null for one that is absent.
  std::vector<const Expression*> expressions;
  /// The values that its kernel reads by itself, outside the expressions.
  std::vector<ValueId> buffers;
};

}  // namespace topos::detail
