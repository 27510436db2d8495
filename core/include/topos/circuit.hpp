#pragma once

// Ordinary logic as a fixed list of f32 operations, which runs exactly over many records.

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos {

namespace detail::circuit {
class Builder;
struct Runnable;
}  // namespace detail::circuit

/// One value of a circuit. A default one names nothing, and any use of it is an InputError.
class Wire {
 public:
  /// Its place among the circuit's operations.
  std::int64_t index() const { return index_; }

  bool operator==(const Wire&) const = default;

 private:
  friend detail::circuit::Builder;
  friend detail::circuit::Runnable;

  std::uint32_t circuit_ = 0;
  std::uint32_t index_ = 0;
};

/// A bias and weighted wires, in the order written. It is evaluated from the bias and left to
/// right, with each product and each sum rounded to f32.
struct TOPOS_API LinearForm {
  struct Term {
    Wire wire;
    double weight;
  };

  LinearForm(double constant = 0) : bias(constant) {}
  LinearForm(Wire wire) : terms{{wire, 1}} {}

  LinearForm& operator+=(const LinearForm& other);
  LinearForm& operator-=(const LinearForm& other);

  double bias = 0;
  std::vector<Term> terms;
};

TOPOS_API LinearForm operator+(LinearForm a, const LinearForm& b);
TOPOS_API LinearForm operator-(LinearForm a, const LinearForm& b);
TOPOS_API LinearForm operator-(LinearForm x);
TOPOS_API LinearForm operator*(LinearForm x, double factor);
TOPOS_API LinearForm operator*(double factor, LinearForm x);

/// What is known of a wire's values. One with two finite bounds is never NaN.
struct WireRange {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  /// A power of two that divides every value, or 0. The bounds are then within 2^24 steps of 0.
  double grid = 0;

  bool operator==(const WireRange&) const = default;
};

enum class Rounding : std::uint8_t {
  /// The builder may merge, reorder and inline terms, in f64.
  free,
  /// The operation runs as written, and is inlined nowhere.
  kept,
};

/// The derivative of a step function.
enum class StepSlope : std::uint8_t {
  zero,
  /// That of its operand. For an index: that of the table, interpolated linearly.
  straight_through,
};

/// What an index beyond one end of a table reads.
enum class TableEdge : std::uint8_t { clamp, zero };

struct ReadOptions {
  TableEdge below = TableEdge::clamp;
  TableEdge above = TableEdge::clamp;
  StepSlope slope = StepSlope::zero;
};

enum class OneHot : std::uint8_t { exactly_one, at_most_one };

struct CircuitOptions {
  /// Turns masked sums over a one-hot group into gather reads.
  bool lower_gathers = true;
  /// Puts a gather read in the layer after its members and candidates, and not after the products
  /// that it replaced.
  bool recompute_depths = false;
  /// Makes a source outside its declared range or grid a RequireError, and a broken one-hot group.
  bool check_sources = true;
};

struct CircuitStatistics {
  std::int64_t sources = 0, roots = 0;
  std::int64_t layers = 0;
  /// The entries of the layers' CSR matrices.
  std::int64_t weights = 0;
  /// Those that a root needs. Sources do not count.
  std::int64_t operations = 0;
  std::int64_t gather_reads = 0;
};

/// A value that a device and the plain evaluator disagree on.
struct WireMismatch {
  Wire wire;
  std::int64_t record;
  float found, expected;
};

/// A compiled circuit. It is immutable, outlives its circuit, and any thread may use it. Copies
/// share their layers.
class TOPOS_API LayerProgram {
 public:
  /// From f32 [..., sources] to [..., roots], with the same bits on every device and under any
  /// numerics. It is an operation like any other, so it can be jitted and transformed.
  Tensor operator()(const Tensor& sources) const;

  /// The size of the compiled layers.
  CircuitStatistics statistics() const;
  /// Throws InputError for a wire that no root needs.
  WireRange range(Wire wire) const;

  /// Computes every live value where `sources` lies, and gives the first wire that differs from
  /// the plain evaluator's, in the first record that has one. Zeros are equal, and so are NaNs.
  std::optional<WireMismatch> validate(const Tensor& sources) const;

 private:
  friend detail::circuit::Runnable;

  explicit LayerProgram(std::shared_ptr<const detail::circuit::Runnable> state)
      : state_(std::move(state)) {}

  std::shared_ptr<const detail::circuit::Runnable> state_;
};

/// Builds a circuit, sharing equal operations. Where a construct cannot be proved exact from the
/// ranges and grids of its operands, it throws an InputError that says what to declare.
///
/// A *bit* is a wire that is known to be 0 or 1, and an *integer* one with a grid of 1 or more.
class TOPOS_API Circuit {
 public:
  Circuit();
  Circuit(Circuit&&) noexcept;
  Circuit& operator=(Circuit&&) noexcept;
  ~Circuit();

  /// The next column of a record. With no bounds it may hold any f32.
  Wire source(WireRange declared = {});

  // The four operations

  Wire affine(const LinearForm& form, Rounding rounding = Rounding::free);
  /// `left * relu(gate)`. The relu keeps NaN, and turns -0 into +0.
  Wire reglu(const LinearForm& left, const LinearForm& gate, Rounding rounding = Rounding::free);
  /// 1 if `score` is 0.5 or more, else 0. Its range must lie within [0, 1].
  Wire boolean(const LinearForm& score, StepSlope slope = StepSlope::zero);
  /// A copy of `table[floor(index)]`, or NaN if the index is.
  Wire read(const std::vector<Wire>& table, const LinearForm& index, ReadOptions options = {});

  // Arithmetic

  Wire relu(const LinearForm& x);
  Wire abs(const LinearForm& x);
  /// The f32 product of finite values.
  Wire multiply(const LinearForm& a, const LinearForm& b);
  /// These need finite ranges, as do comparisons and `select`.
  Wire minimum(const LinearForm& a, const LinearForm& b);
  Wire maximum(const LinearForm& a, const LinearForm& b);
  Wire clamp(const LinearForm& x, const LinearForm& low, const LinearForm& high);
  /// For magnitudes below 2^22. Halves round to even.
  Wire round(const LinearForm& x, StepSlope slope = StepSlope::zero);
  Wire floor(const LinearForm& x, StepSlope slope = StepSlope::zero);

  // Comparisons give bits, and pass no derivative.

  Wire equal(const LinearForm& a, const LinearForm& b);
  Wire not_equal(const LinearForm& a, const LinearForm& b);
  Wire less(const LinearForm& a, const LinearForm& b);
  Wire less_equal(const LinearForm& a, const LinearForm& b);
  Wire greater(const LinearForm& a, const LinearForm& b);
  Wire greater_equal(const LinearForm& a, const LinearForm& b);

  // The logic of bits

  Wire logical_not(Wire bit);
  Wire logical_and(const std::vector<Wire>& bits);
  Wire logical_or(const std::vector<Wire>& bits);
  Wire logical_xor(Wire a, Wire b);
  /// `off` where the bit is 0, and `on` where it is 1.
  Wire select(Wire bit, const LinearForm& off, const LinearForm& on);

  // Integers. Bits and limbs are listed from the lowest.

  /// The bits of an integer from 0 to 2^count - 1. `count` is at most 24.
  std::vector<Wire> bits(const LinearForm& x, int count);

  struct Division {
    Wire quotient, remainder;
  };
  /// Floor division by a positive integer. A constant divides magnitudes below 2^22; any other
  /// divisor needs an `x` that is not negative.
  Division divide(const LinearForm& x, const LinearForm& divisor);

  /// Passes on the carries and borrows of a wide integer, such as the sum or difference of two,
  /// limb by limb. Each limb of the result is from 0 to 2^limb_bits - 1, and the last carry is
  /// lost.
  std::vector<Wire> carry(const std::vector<LinearForm>& limbs, int limb_bits);
  /// The whole product, in as many limbs as the factors have together.
  std::vector<Wire> multiply_limbs(const std::vector<Wire>& a, const std::vector<Wire>& b,
                                   int limb_bits);

  // Arrays

  /// Promises that these distinct wires are bits, of which so many are set. A record that breaks
  /// the promise is a RequireError.
  void declare_one_hot(const std::vector<Wire>& members, OneHot kind = OneHot::exactly_one);
  /// Whether the integer `index` is 0, 1, ... `count - 1`, as a declared group.
  std::vector<Wire> one_hot(const LinearForm& index, int count);
  /// The sum of each bit times its candidate. Over a declared group it compiles to a gather read.
  Wire masked_sum(const std::vector<Wire>& bits, const std::vector<Wire>& candidates);
  /// `table` with `value` at the integer `index`. One outside it writes nothing.
  std::vector<Wire> write(const std::vector<Wire>& table, const LinearForm& index,
                          const LinearForm& value);
  /// The position of the first of the greatest values.
  Wire argmax(const std::vector<Wire>& values);

  // Using it

  /// What interval arithmetic knows of the wire.
  WireRange range(Wire wire) const;
  /// The plain evaluator: the values of `wires` for one record, from the uncompiled operations. It
  /// checks no declaration.
  std::vector<float> evaluate(const std::vector<Wire>& wires,
                              const std::vector<float>& sources) const;
  /// The program takes every source that has been declared so far.
  LayerProgram compile(const std::vector<Wire>& roots, CircuitOptions options = {}) const;

 private:
  detail::circuit::Builder& builder() const;

  std::unique_ptr<detail::circuit::Builder> builder_;
};

}  // namespace topos
