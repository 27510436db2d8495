// Reading and writing by index. Every index is made safe before a primitive sees it.

#include <limits>

#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

constexpr Primitive kIota{
    .name = "iota",
    .family = Family::iota,
    .forms = [](const Primitive&, const Attributes& attributes, std::span<const Form>)
        -> std::vector<Form> { return {{DType::i64, std::get<ToShape>(attributes).shape}}; },
};

constexpr Primitive kGather{
    .name = "gather",
    .family = Family::gather,
    .forms = [](const Primitive&, const Attributes&, std::span<const Form> operands)
        -> std::vector<Form> { return {{operands[0].dtype, operands[1].shape}}; },
    .strides = [](const Attributes& attributes, const Shape& table) -> Strides {
      Strides view = Strides::row_major(table);
      view.strides[std::get<Along>(attributes).axis] = 0;
      return view;
    },
};

constexpr Primitive kScatter{
    .name = "scatter",
    .family = Family::scatter,
    .forms = [](const Primitive&, const Attributes&, std::span<const Form> operands)
        -> std::vector<Form> { return {{operands[0].dtype, operands[0].shape}}; },
};

/// Indices under a policy.
struct Indices {
  Indices(std::string_view operation, const Tensor& given, std::int64_t length, OutOfRange policy) {
    kIntegers.check(operation, given.dtype());
    const bool may_wrap = given.dtype() == DType::u64;
    const Tensor wide = cast(
        may_wrap ? minimum(given, std::numeric_limits<std::int64_t>::max()) : given, DType::i64);
    if (policy == OutOfRange::clamp && length == 0 && given.shape().elements() > 0) {
      fail("{}: the axis is empty, so there is no position to clamp an index to", operation);
    }
    nearest = clamp(wide, 0, length - 1);
    inside = (wide >= 0) & (wide < length);
    if (policy == OutOfRange::error) require_indices(operation, inside, wide, length);
  }

  Tensor nearest, inside;
};

/// `indices` broadcasts to `shape`, which is that of `table` on every axis but `axis`.
Tensor gather(const Tensor& table, int axis, const Indices& indices, const Shape& aligned,
              const Shape& shape, OutOfRange policy) {
  if (table.shape().elements() == 0) return placed_like(table, zeros(shape, table.dtype()));
  const Tensor read =
      bind(kGather, Along{axis}, {table, broadcast_to(reshape(indices.nearest, aligned), shape)});
  return policy == OutOfRange::zero ? where(reshape(indices.inside, aligned), read, 0) : read;
}

Tensor write(std::string_view operation, Write how, const Tensor& x, const Tensor& given,
             const Tensor& updates, int axis, OutOfRange policy) {
  axis = resolve_axis(operation, axis, x.shape());
  check_same_dtype(operation, x.dtype(), updates.dtype());
  if (const Shape expected = with_axis(x.shape(), axis, given.shape());
      updates.shape() != expected) {
    fail("{}: the updates have the shape {}; expected {}, for indices of {} on axis {} of {}",
         operation, updates.shape(), expected, given.shape(), axis, x.shape());
  }
  return as_one_operation([&] {
    const AroundAxis around(x.shape(), axis);
    const Indices indices(operation, given, around.length, policy);
    const std::int64_t count = given.shape().elements();
    if (count == 0) return x;
    const Tensor targets = policy == OutOfRange::clamp
                               ? indices.nearest
                               : where(indices.inside, indices.nearest, around.length);
    const DType dtype = how == Write::add ? product_dtype(x.dtype()) : x.dtype();
    const Tensor written =
        bind(kScatter, how,
             {reshape(cast(x, dtype), {around.outer, around.length, around.inner}),
              reshape(targets, {count}),
              reshape(cast(updates, dtype), {around.outer, count, around.inner})});
    return cast(reshape(written, x.shape()), x.dtype());
  });
}

/// `start` as an i64, checked to leave `length` positions of the axis.
Tensor checked_start(std::string_view operation, const Tensor& start, std::int64_t length,
                     std::int64_t total) {
  if (start.rank() != 0)
    fail("{}: the start has the shape {}; expected a scalar", operation, start.shape());
  if (length < 0 || length > total)
    fail("{}: the length is {}; expected 0 to {}", operation, length, total);
  return Indices(operation, start, total - length + 1, OutOfRange::error).nearest;
}

}  // namespace

Tensor iota(std::int64_t length, DType dtype) {
  return as_one_operation([&] { return cast(bind(kIota, ToShape{{length}}, {}), dtype); });
}

Tensor take(const Tensor& x, const Tensor& indices, int axis, OutOfRange policy) {
  axis = resolve_axis("take", axis, x.shape());
  return as_one_operation([&] {
    const AroundAxis around(x.shape(), axis);
    const std::int64_t count = indices.shape().elements();
    const Tensor read = gather(reshape(x, {around.outer, around.length, around.inner}), 1,
                               Indices("take", indices, around.length, policy), {count, 1},
                               {around.outer, count, around.inner}, policy);
    return reshape(read, with_axis(x.shape(), axis, indices.shape()));
  });
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis, OutOfRange policy) {
  axis = resolve_axis("take_along_axis", axis, x.shape());
  if (indices.rank() != x.rank() ||
      with_axis(indices.shape(), axis, {}) != with_axis(x.shape(), axis, {})) {
    fail(
        "take_along_axis: the indices have the shape {}, which differs from {} on an axis other "
        "than {}",
        indices.shape(), x.shape(), axis);
  }
  return as_one_operation([&] {
    return gather(x, axis, Indices("take_along_axis", indices, x.shape()[axis], policy),
                  indices.shape(), indices.shape(), policy);
  });
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
               OutOfRange policy) {
  return write("scatter", Write::replace, x, indices, updates, axis, policy);
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
                   OutOfRange policy) {
  kNumbers.check("scatter_add", x.dtype());
  return write("scatter_add", Write::add, x, indices, updates, axis, policy);
}

Tensor dynamic_slice(const Tensor& x, int axis, const Tensor& start, std::int64_t length) {
  axis = resolve_axis("dynamic_slice", axis, x.shape());
  return as_one_operation([&] {
    const Tensor first = checked_start("dynamic_slice", start, length, x.shape()[axis]);
    return take(x, first + iota(length), axis, OutOfRange::clamp);
  });
}

Tensor dynamic_update(const Tensor& x, int axis, const Tensor& start, const Tensor& update) {
  axis = resolve_axis("dynamic_update", axis, x.shape());
  check_same_dtype("dynamic_update", x.dtype(), update.dtype());
  if (update.rank() != x.rank() ||
      with_axis(update.shape(), axis, {}) != with_axis(x.shape(), axis, {})) {
    fail(
        "dynamic_update: the update has the shape {}, which differs from {} on an axis other than "
        "{}",
        update.shape(), x.shape(), axis);
  }
  return as_one_operation([&] {
    const std::int64_t length = update.shape()[axis];
    const Tensor source =
        iota(x.shape()[axis]) - checked_start("dynamic_update", start, length, x.shape()[axis]);
    if (length == 0) return x;
    return where(along_axis((source >= 0) & (source < length), axis, x.rank()),
                 take(update, source, axis, OutOfRange::clamp), x);
  });
}

}  // namespace topos
