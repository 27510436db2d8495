#include "io/programs/operations.hpp"

#include <algorithm>
#include <functional>

#include "core/circuit/compiled.hpp"
#include "core/ops/unfold.hpp"
#include "core/program/catalog.hpp"

namespace topos::io {

using namespace detail;

void expect(bool holds, std::string_view wanted) {
  if (!holds) fail("expected {}", wanted);
}

bool same_type(Form a, Form b) {
  a.placement = b.placement = std::nullopt;
  return a == b;
}

namespace {

using At = const Application&;

/// There are `count` operands, of which the first `patterns` are the only ones that are not dense.
void expect_operands(At at, std::size_t count, std::size_t patterns = 0) {
  expect(at.x.size() == count, fmt::format("{} operand{}", count, count == 1 ? "" : "s"));
  for (std::size_t i = 0; i < count; ++i) {
    expect(at.x[i].is_pattern() == (i < patterns),
           i < patterns ? "a sparse pattern first" : "a dense operand in place of a pattern");
  }
}

void expect_alike(std::span<const Form> x) {
  expect(std::ranges::all_of(x, [&](const Form& each) { return same_type(each, x[0]); }),
         "operands of one dtype and shape");
}

void expect_dtype(const Form& x, const Accepts& accepts) {
  accepts.check("its dtype", x.dtype);
  expect(compute_dtype(x.dtype) == x.dtype, "f32 in place of f16 and bf16");
}

void expect_accumulator_dtype(const Form& x) {
  expect(x.dtype != DType::boolean && accumulator_dtype(x.dtype) == x.dtype,
         "numbers of 32 or 64 bits");
}

void expect_axis(int axis, int rank) { expect(axis >= 0 && axis < rank, "an axis that exists"); }

void expect_elements(const Form& x) { expect(x.shape.elements() > 0, "an operand with elements"); }

bool agree_but_on(int axis, const Shape& a, const Shape& b) {
  return a.rank() == b.rank() && with_axis(a, axis, {}) == with_axis(b, axis, {});
}

template <std::size_t kArity, const Accepts& kAccepts>
void check_function(At at) {
  expect_operands(at, kArity);
  expect_alike(at.x);
  expect_dtype(at.x[0], kAccepts);
}

template <std::size_t kArity>
void check_identity(At at) {
  expect_operands(at, kArity);
  expect_alike(at.x);
}

void check_threefry(At at) {
  check_identity<2>(at);
  expect(at.x[0].dtype == DType::u64, "u64");
}

void check_select(At at) {
  expect_operands(at, 3);
  expect_alike(at.x.subspan(1));
  expect(same_type(at.x[0], {DType::boolean, at.x[1].shape}), "a bool for each element");
}

void check_cast(At at) {
  expect_operands(at, 1);
  expect(at.attribute<ToDType>().dtype != at.x[0].dtype, "another dtype than the operand's");
}

void check_bitcast(At at) {
  check_cast(at);
  const DType from = at.x[0].dtype;
  const DType to = at.attribute<ToDType>().dtype;
  expect(size_of(from) == size_of(to) && from != DType::boolean && to != DType::boolean,
         "numbers of one size");
}

void check_iota(At at) {
  expect_operands(at, 0);
  expect(at.attribute<ToShape>().shape.rank() == 1, "a shape of one axis");
}

void check_reshape(At at) {
  expect_operands(at, 1);
  expect(at.attribute<ToShape>().shape.elements() == at.x[0].shape.elements(),
         "a shape with as many elements");
}

void check_broadcast(At at) {
  expect_operands(at, 1);
  expect(std::ranges::equal(
             at.x[0].shape, at.attribute<ToShape>().shape,
             [](std::int64_t from, std::int64_t to) { return from == to || from == 1; }),
         "a shape that changes only axes of length 1");
}

void check_transpose(At at) {
  expect_operands(at, 1);
  const Axes& order = at.attribute<Permutation>().order;
  expect(std::ssize(order) == at.x[0].shape.rank(), "an order of all the axes");
  expect(resolve_axes("its order", order, at.x[0].shape) == order, "axes from 0");
}

void check_slice(At at) {
  expect_operands(at, 1);
  const auto [axis, start, length, step] = at.attribute<Range>();
  expect_axis(axis, at.x[0].shape.rank());
  const std::int64_t total = at.x[0].shape[axis];
  const std::int64_t longest_step = length > 1 ? total : 1;
  expect(step != 0 && step >= -longest_step && step <= longest_step,
         "a step that is not 0, and no longer than it need be");
  const bool starts_inside = start >= 0 && (length == 0 ? start <= total : start < total);
  expect(starts_inside && length >= 0 &&
             length - 1 <= (step > 0 ? total - 1 - start : start) / std::abs(step),
         "positions within the axis");
}

void check_unfold(At at) {
  expect_operands(at, 1);
  const auto& [axis, size, slide] = at.attribute<Window>();
  expect_axis(axis, at.x[0].shape.rank());
  expect(window_span("its window", size, slide) <= at.x[0].shape[axis], "a window that fits");
}

void check_fold(At at) {
  expect_operands(at, 1);
  expect_accumulator_dtype(at.x[0]);
  expect_elements(at.x[0]);
  const auto& [axis, length, slide] = at.attribute<Folding>();
  const Shape& shape = at.x[0].shape;
  expect_axis(axis, shape.rank() - 1);
  const std::int64_t span = window_span("its window", shape[-1], slide);
  expect(length >= span && (length - span) / slide.stride + 1 == shape[axis],
         "a length that unfolds to the operand's windows");
}

void check_gather(At at) {
  expect_operands(at, 2);
  expect_elements(at.x[0]);
  const int axis = at.attribute<Along>().axis;
  expect_axis(axis, at.x[0].shape.rank());
  expect(at.x[1].dtype == DType::i64 && agree_but_on(axis, at.x[0].shape, at.x[1].shape),
         "i64 indices with the table's other axes");
}

void check_scatter(At at) {
  expect_operands(at, 3);
  const Form& base = at.x[0];
  expect(base.shape.rank() == 3, "a base of three axes");
  expect(at.x[1].dtype == DType::i64 && at.x[1].shape.rank() == 1, "a vector of i64 indices");
  expect_elements(at.x[1]);
  expect(same_type(at.x[2], {base.dtype, with_axis(base.shape, 1, at.x[1].shape)}),
         "a slice of updates for each index");
  if (at.attribute<Write>() == Write::add) expect_accumulator_dtype(base);
}

void check_concatenate(At at) {
  expect_operands(at, std::max<std::size_t>(at.x.size(), 2));
  const int axis = at.attribute<Along>().axis;
  expect_axis(axis, at.x[0].shape.rank());
  for (const Form& piece : at.x) {
    expect(piece.dtype == at.x[0].dtype && agree_but_on(axis, at.x[0].shape, piece.shape),
           "pieces that differ only along the axis");
    expect(piece.shape[axis] > 0, "pieces of length 1 or more");
  }
}

void check_pad(At at) {
  expect_operands(at, 2);
  expect_elements(at.x[0]);
  expect(same_type(at.x[1], {at.x[0].dtype, {}}), "a scalar of the same dtype");
  const std::vector<Padding>& padding = at.attribute<Borders>().padding;
  expect(!padding.empty() && std::ssize(padding) == at.x[0].shape.rank(),
         "one padding for each of one axis or more");
  for (const auto [before, after] : padding) {
    expect(std::min(before, after) >= 0 && std::max(before, after) <= kLongestAxis,
           "paddings from 0 to 2^59");
  }
}

void check_reduced_axes(At at) {
  expect_operands(at, 1);
  const Axes& axes = at.attribute<Reduction>().axes;
  expect(!axes.empty() && std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
         "one axis or more, ascending");
  for (const int axis : axes) {
    expect_axis(axis, at.x[0].shape.rank());
    expect(at.x[0].shape[axis] > 0, "no empty axis to be reduced");
  }
}

void check_reduce(At at) {
  check_reduced_axes(at);
  const auto& [combine, axes, ties, taps] = at.attribute<Reduction>();
  const bool is_extreme = combine == &kMaximum || combine == &kMinimum;
  expect(is_extreme || combine == &kAdd || combine == &kMultiply,
         "add, multiply, maximum or minimum");
  expect_dtype(at.x[0], is_extreme ? kAnyDType : kNumbers);
  expect(ties != Ties::last, "ties that are split or first");
  expect(taps.empty() || (taps.size() == axes.size() && axes[0] >= std::ssize(axes)),
         "no taps, or those of each axis");
}

void check_moments(At at) {
  check_reduced_axes(at);
  expect_elements(at.x[0]);
  expect_dtype(at.x[0], kFloats);
  const auto& reduction = at.attribute<Reduction>();
  expect(reduction.combine == nullptr && reduction.taps.empty(), "axes and nothing else");
}

void check_running_sum(At at) {
  expect_operands(at, 1);
  expect_accumulator_dtype(at.x[0]);
  expect(at.x[0].shape.rank() == 3, "three axes");
}

void check_argsort(At at) {
  expect_operands(at, 1);
  expect(at.x[0].shape.rank() == 2 && (at.x[0].dtype == DType::u32 || at.x[0].dtype == DType::u64),
         "a u32 or u64 matrix");
}

void expect_factors(const Form& left, const Form& right) {
  expect_accumulator_dtype(left);
  expect(left.dtype == right.dtype, "factors of one dtype");
}

void check_matmul(At at) {
  expect_operands(at, 2);
  expect_factors(at.x[0], at.x[1]);
  const Shape& left = at.x[0].shape;
  const Shape& right = at.x[1].shape;
  expect(left.rank() == 3 && right.rank() == 3 && left[0] == right[0] && left[2] == right[1] &&
             left[2] > 0,
         "[batch, rows, depth] and [batch, depth, columns], with a depth of 1 or more");
}

template <bool kTransposed>
void check_sparse_matmul(At at) {
  expect_operands(at, 3, 1);
  expect_factors(at.x[1], at.x[2]);
  expect(at.x[1].shape == Shape{*at.x[0].capacity}, "a value for each entry");
  const bool left = at.attribute<SparseSide>() == SparseSide::left;
  expect(at.x[2].shape.rank() == 2 &&
             at.x[2].shape[left ? 0 : 1] == at.x[0].shape[left != kTransposed ? 1 : 0],
         "a dense matrix with the sparse one's inner length");
}

void check_sampled_matmul(At at) {
  expect_operands(at, 3, 1);
  expect_factors(at.x[1], at.x[2]);
  const Shape& left = at.x[1].shape;
  expect(left.rank() == 2 && left[0] == at.x[0].shape[0] && left[1] > 0 &&
             at.x[2].shape == Shape{at.x[0].shape[1], left[1]},
         "[rows, depth] and [columns, depth], with a depth of 1 or more");
}

void check_circuit(At at) {
  const std::vector<std::uint32_t>& widths = at.attribute<Layered>().circuit->widths();
  expect_operands(at, widths.size());
  for (std::size_t i = 0; i < widths.size(); ++i) {
    expect(at.x[i].shape.rank() == 2 &&
               same_type(at.x[i], {DType::f32, {at.x[0].shape[0], widths[i]}}),
           "f32 matrices of one height, and of the circuit's widths");
  }
}

void check_require(At at) {
  const auto& message = at.attribute<Message>();
  const bool has_indices = !message.operation.empty();
  expect_operands(at, has_indices ? 2 : 1);
  expect(at.x[0].dtype == DType::boolean, "a bool condition");
  expect(!has_indices || same_type(at.x[1], {DType::i64, at.x[0].shape}), "an i64 for each bool");
  expect(!message.of_sources ||
             (has_indices && at.x[0].shape.rank() > 0 && message.text.ends_with('\n')),
         "an axis of sources, and whole lines about them");
}

const Primitive* primitive_named(std::string_view name) {
  const std::span all = all_primitives();
  const auto found = std::ranges::find(all, name, &Primitive::name);
  if (found == all.end()) fail<Error>("files: the primitive {} is not in the catalog", name);
  return *found;
}

/// The primitive has the operation's name unless another is given.
Operation operation(std::string_view name, void (*check)(At), Attributes blank = {},
                    std::string_view primitive = {}) {
  return {name, primitive_named(primitive.empty() ? name : primitive), std::move(blank), check};
}

std::vector<Operation> list_operations() {
  std::vector<Operation> all{
      operation("fma", check_function<3, kNumbers>),
      operation("tied_maximum", check_function<2, kAnyDType>, Ties{}, "maximum"),
      operation("bit_not", check_function<1, kBitFields>),
      operation("threefry", check_threefry),
      operation("select", check_select),
      operation("cast", check_cast, ToDType{}),
      operation("bitcast", check_bitcast, ToDType{}),
      operation("detach", check_identity<1>),
      operation("stand_in", check_identity<2>),
      operation("iota", check_iota, ToShape{}),
      operation("reshape", check_reshape, ToShape{}),
      operation("broadcast", check_broadcast, ToShape{}),
      operation("transpose", check_transpose, Permutation{}),
      operation("slice", check_slice, Range{}),
      operation("unfold", check_unfold, Window{}),
      operation("fold", check_fold, Folding{}),
      operation("gather", check_gather, Along{}),
      operation("scatter", check_scatter, Write{}),
      operation("concatenate", check_concatenate, Along{}),
      operation("pad", check_pad, Borders{}),
      operation("reduce", check_reduce, Reduction{}),
      operation("moments", check_moments, Reduction{}),
      operation("means", check_moments, Reduction{}),
      operation("shrunk_moments", check_moments, Reduction{}),
      operation("running_sum", check_running_sum),
      operation("argsort", check_argsort),
      operation("matmul", check_matmul),
      operation("sparse_matmul", check_sparse_matmul<false>, SparseSide{}),
      operation("transposed_sparse_matmul", check_sparse_matmul<true>, SparseSide{}),
      operation("sampled_matmul", check_sampled_matmul),
      operation("circuit", check_circuit, Layered{}),
      operation("require", check_require, Message{}),
      operation("scan", check_scan, Scan{}),
      operation("iterate", check_iterate, Scan{}),
      operation("switch", check_switch, Bodies{}),
      operation("remat", check_remat, Bodies{}),
      operation("custom_jvp", check_custom_jvp, Bodies{}),
      operation("custom_vjp", check_custom_vjp, Bodies{}),
      operation("pullback", check_pullback, Bodies{}),
      operation("custom_transpose", check_custom_transpose, Bodies{}),
      operation("linear_solve", check_linear_solve, Bodies{}),
      operation("root", check_root, Bodies{}),
  };
  const auto add = [&](void (*check)(At), std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) all.push_back(operation(name, check));
  };
  add(check_function<1, kNumbers>, {"negate", "abs", "sign"});
  add(check_function<1, kFloats>, {"sqrt", "floor", "ceil", "trunc", "round", "exp", "expm1", "log",
                                   "log1p", "tanh", "sigmoid", "erf", "sin", "cos", "tan"});
  add(check_function<2, kFloats>, {"atan2", "strong_multiply", "strong_divide"});
  add(check_function<2, kNumbers>,
      {"add", "subtract", "multiply", "divide", "remainder", "fmod", "power"});
  add(check_function<2, kAnyDType>,
      {"maximum", "minimum", "equal", "not_equal", "less", "less_equal"});
  add(check_function<2, kBitFields>, {"bit_and", "bit_or", "bit_xor"});
  add(check_function<2, kIntegers>, {"shift_left", "shift_right"});
  return all;
}

}  // namespace

std::span<const Operation> file_operations() {
  static const std::vector<Operation> kAll = list_operations();
  return kAll;
}

}  // namespace topos::io
