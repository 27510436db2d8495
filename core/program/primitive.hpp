#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/program/constructs.hpp"
#include "core/tensor/form.hpp"
#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

struct Primitive;
struct ConstructRules;
struct AxisMap;

namespace circuit {
class CompiledCircuit;
}

// What rules see, in ops/rules.hpp.
class Tangent;
struct Evaluated;
struct Transposing;
struct Batched;

/// The result's dtype, for `cast` and `bitcast`.
struct ToDType {
  DType dtype;
  bool operator==(const ToDType&) const = default;
};

/// The result's shape, for `iota`, `reshape` and `broadcast`. `broadcast` keeps the rank.
struct ToShape {
  Shape shape;
  bool operator==(const ToShape&) const = default;
};

/// Axis i of the result is axis `order[i]` of the operand.
struct Permutation {
  Axes order;
  bool operator==(const Permutation&) const = default;
};

/// `length` positions of one axis, from `start`, `step` apart. The step may be negative.
struct Range {
  int axis;
  std::int64_t start;
  std::int64_t length;
  std::int64_t step;
  bool operator==(const Range&) const = default;
};

/// A view by a stride for each axis of `shape`, over the operand's row-major positions. It is how a
/// plan reads a strided tensor, or the end of a long chain of views. No user's trace records it.
struct Strided {
  Shape shape;
  std::vector<std::int64_t> strides;
  std::int64_t offset;
  bool operator==(const Strided&) const = default;
};

/// Windows of `size` along one axis.
struct Window {
  int axis;
  std::int64_t size;
  Slide slide;
  bool operator==(const Window&) const = default;
};

/// How `fold` lays its windows along one axis of its result.
struct Folding {
  int axis;
  std::int64_t length;
  Slide slide;
  bool operator==(const Folding&) const = default;
};

/// The axis that `gather` or `concatenate` works along.
struct Along {
  int axis;
  /// For `gather`: the indices vary along no other axis.
  bool whole_slices = false;
  bool operator==(const Along&) const = default;
};

/// One for each axis.
struct Borders {
  std::vector<Padding> padding;
  bool operator==(const Borders&) const = default;
};

/// What `scatter` does with an update.
enum class Write : std::uint8_t { replace, add };

/// Which of the equal extremes of a maximum or minimum its derivative follows. No value depends on
/// it.
enum class Ties : std::uint8_t { split, first, last };

/// Where the windows of a pool lie on one axis: the image has `length` positions, after `before` of
/// padding.
struct Taps {
  Slide slide;
  std::int64_t before, length;
  bool operator==(const Taps&) const = default;
};

/// Reduces ascending, distinct `axes` with add, multiply, maximum or minimum. None is empty.
struct Reduction {
  /// Null for `moments`.
  const Primitive* combine;
  Axes axes;
  /// `split` or `first`.
  Ties ties = Ties::split;
  /// For a padded pool, so that padding never wins a tie: one for each of `axes`. As many axes just
  /// before them count the windows.
  std::vector<Taps> taps;
  bool operator==(const Reduction&) const = default;
};

/// Which factor of a product is the sparse one.
enum class SparseSide : std::uint8_t {
  /// [outputs, inputs] x [inputs, records]: an output takes the entries of its row.
  left,
  /// [records, inputs] x [inputs, outputs]: an output takes the entries of its column.
  right,
};

/// What a failed check says.
struct Message {
  std::string text;
  /// If the check is of indices: the operation that takes them.
  std::string operation;
  /// If the check is of a construct's integer scalar, so that any axes are batch axes: the words
  /// that lead up to its value.
  std::string subject;
  /// If it is of a circuit's sources. Each index then has a source's bits in its lower half, and in
  /// its upper half the line of `text` that says what was declared.
  bool of_sources = false;
  /// If one device checks a window of the condition: the whole shape, and where the window starts.
  std::vector<std::int64_t> whole, origin;

  auto operator<=>(const Message&) const = default;
};

struct Layered {
  std::shared_ptr<const circuit::CompiledCircuit> circuit;
  /// Its size, and a digest that tells it from any other.
  std::string title;
  bool operator==(const Layered& other) const { return title == other.title; }
};

struct Callee {
  ProgramRef program;
  bool operator==(const Callee&) const = default;
};

using AttributeKinds =
    std::variant<std::monostate, ToDType, ToShape, Permutation, Range, Window, Folding, Along,
                 Borders, Write, Ties, Reduction, SparseSide, Layered, Message, Callee, Placement,
                 Scan, Bodies, NamedMap, Recipient, Strided>;

/// The settings of an equation. Copying and destroying so wide a variant takes a second to compile,
/// so primitive.cpp does that for all.
struct TOPOS_API Attributes : AttributeKinds {
  using AttributeKinds::AttributeKinds;
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();
};

/// What a backend must know how to run. It needs no list of a family's members.
enum class Family : std::uint8_t {
  /// `math::NAME` on operands of the result's shape. `cast` and `bitcast` also take the result's
  /// type, and `select` is the only other whose operands differ in dtype. f16 and bf16 reach no
  /// primitive but these three and those that only move elements.
  elementwise,
  /// Reads its operand's elements in another order or shape.
  view,
  /// The i64 vector 0, 1, 2, ...
  iota,
  /// Operands: a table, and i64 indices of the result's shape, each within the table's axis.
  gather,
  /// No operand is empty.
  concatenate,
  /// Operands: a tensor that is not empty, and the scalar that surrounds it.
  pad,
  reduce,
  /// The mean and the biased variance, in f32 or f64, along a new first axis.
  moments,
  /// Sums in turn along the middle axis of three, giving every partial sum. It has a product's
  /// dtypes.
  running_sum,
  /// The i64 positions that sort each row of a u32 or u64 matrix, stably.
  argsort,
  /// Operands: [outer, length, inner], i64 indices [count] from 0 to `length`, and updates [outer,
  /// count, inner]. The index `length` writes nothing. `Write::add` has a product's dtypes.
  scatter,
  /// The transpose of `unfold`, in a product's dtypes. Each position adds its terms to +0, in the
  /// order of their windows. Its operand is not empty.
  fold,
  /// [batch, rows, depth] x [batch, depth, columns].
  matmul,
  /// Operands: a pattern, its values and a dense matrix.
  sparse_matmul,
  /// Operands: a pattern of [rows, columns], then [rows, depth] and [columns, depth] with a depth
  /// of 1 or more. Gives each entry's dot product, then zeros up to the pattern's capacity.
  sampled_matmul,
  /// Operands: f32 matrices with a row for each record, whose columns in turn are the sources.
  circuit,
  /// Operands: a condition and, for a check of indices, those i64 indices.
  require,
  /// A loop: see `Scan`.
  scan,
  /// One of several programs: see `Bodies`.
  branch,
  /// Anything that is inlined or resolved before a backend sees the program.
  call,
};

/// Where each element of a view lies in its operand: at `offset`, plus its coordinate times the
/// stride on each axis.
struct TOPOS_API Strides {
  std::vector<std::int64_t> strides;
  std::int64_t offset = 0;

  /// The view that changes nothing.
  static Strides row_major(const Shape& shape);
};

/// A set of dtypes that an operation takes.
struct Accepts {
  bool (*has)(DType dtype);
  std::string_view description;

  /// Throws InputError unless `dtype` is in the set.
  void check(std::string_view operation, DType dtype) const;
};

inline constexpr Accepts kAnyDType{[](DType) { return true; }, "any dtype"};
inline constexpr Accepts kNumbers{[](DType t) { return t != DType::boolean; },
                                  "an integer or floating dtype"};
inline constexpr Accepts kFloats{is_floating, "a floating dtype"};
inline constexpr Accepts kIntegers{is_integer, "an integer dtype"};
inline constexpr Accepts kBitFields{[](DType t) { return !is_floating(t); },
                                    "an integer dtype or bool"};
inline constexpr Accepts kBooleans{[](DType t) { return t == DType::boolean; }, "bool"};

/// One kind of `Attributes`, as the bit of its position among them.
template <class Kind, std::size_t kFrom = 0>
inline constexpr std::uint64_t kKind = [] {
  if constexpr (std::same_as<Kind, std::variant_alternative_t<kFrom, AttributeKinds>>) {
    return std::uint64_t{1} << kFrom;
  } else {
    return kKind<Kind, kFrom + 1>;
  }
}();

/// For a primitive whose `check` counts its operands, any of which may be a sparse pattern.
inline constexpr std::size_t kAnyArity = SIZE_MAX;

/// The operands and attributes of a primitive.
struct Takes {
  std::size_t arity;
  /// Those of the first dense operand.
  Accepts dtypes = kAnyDType;
  std::uint64_t attributes = kKind<std::monostate>;
  /// So many of the first operands are sparse patterns. The others are dense.
  std::size_t patterns = 0;
};

/// An equation on operands of the forms `x`. It agrees with its primitive's `Takes`, and its bodies
/// are sound.
struct Application {
  const Primitive& primitive;
  const Attributes& attributes;
  std::span<const Form> x;

  template <class T>
  const T& attribute() const {
    return std::get<T>(attributes);
  }
};

/// A rule that a primitive cannot be declared without.
template <class Function>
struct Required {
  template <std::convertible_to<Function*> Rule>
  constexpr Required(Rule given) : rule(given) {}
  Required(std::nullptr_t) = delete;

  Function* rule;
};

/// Throws InputError unless the equation is well formed. A file can hold anything, so this checks
/// all that the other rules and the backends rely on. See program/checks.hpp.
using CheckRule = void(const Application& at);
/// The results' dtypes and shapes, for a well-formed equation.
using FormsRule = std::vector<Form>(const Application& at);
/// The result's tangent, which is linear in those of the operands.
using JvpRule = Tangent(const Evaluated& at, std::span<const Tangent> dx);
/// The cotangent of one operand that the equation is linear in.
using TransposeRule = Tensor(const Transposing& at, std::size_t operand, const Tensor& dy);
/// The result for every batch element, along a new first axis.
using VmapRule = Tensor(const Batched& at);
/// What becomes of the sharding of each axis of each operand. See program/placing.hpp.
using ShardingRule = AxisMap(const Application& at);

/// One kind of equation. Each is a constant, known by its address. runtime/catalog.cpp lists them.
struct Primitive {
  /// Files hold this name, so it never changes, and never comes to mean anything else.
  std::string_view name;
  Family family;
  Takes takes;
  Required<CheckRule> check;
  FormsRule* forms;
  /// For a view that moves elements; one without it keeps their row-major order. For `gather`, the
  /// view of its table that indices of 0 would give.
  Strides (*strides)(const Attributes& attributes, const Shape& operand) = nullptr;

  Required<JvpRule> jvp;
  /// Only a linear primitive has one.
  TransposeRule* transpose = nullptr;
  Required<VmapRule> vmap;
  /// Without one, no operand may be sharded.
  ShardingRule* sharding = nullptr;
  /// For elementwise work that a backward pass should read from memory rather than repeat.
  bool is_costly = false;
  /// Whether its two operands may change places with no change to a result.
  bool commutes = false;
  /// For a construct. The derivations use these in place of the rules above.
  const ConstructRules* construct = nullptr;
};

}  // namespace topos::detail
