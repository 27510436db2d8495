// Reading and writing by index. Every index is made safe before a primitive sees it.

#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

void check_iota(const Application& at) {
  expect(at.attribute<ToShape>().shape.rank() == 1, "a shape of one axis");
}

Tensor gather_transpose(const Transposing& at, std::size_t, const Tensor& dy) {
  const auto [axis, whole_slices] = at.attribute<Along>();
  const Form& table = at.forms[0];
  const AroundAxis around(table.shape, axis);
  const std::int64_t count = dy.shape()[axis];
  Tensor indices = at.known(1);
  if (whole_slices) {
    for (int other = 0; other < dy.rank(); ++other) {
      if (other != axis) indices = slice(indices, other, 0, 1);
    }
    return scatter_add(zeros(table.shape, table.dtype), reshape(indices, {count}), dy, axis,
                       OutOfRange::clamp);
  }
  const Shape shape{around.outer, count, around.inner};
  const Tensor rows =
      along_axis(iota(around.outer), 0, 3) * around.length + reshape(indices, shape);
  return reshape(scatter_add(zeros({table.shape.elements()}, table.dtype),
                             rows * around.inner + iota(around.inner), reshape(dy, shape), 0,
                             OutOfRange::clamp),
                 table.shape);
}

/// The batch axis joins the indexed axis, so a table that the batch shares is not repeated.
Tensor gather_vmap(const Batched& at) {
  const auto [axis, whole_slices] = at.attribute<Along>();
  if (!at.is_batched[1]) return at.again(Along{axis + 1, whole_slices}, at.all_batched());
  const Tensor indices = at.merged(1, axis);
  if (!at.is_batched[0]) return at.parted(at.again({at.x[0], indices}), axis);
  const Tensor element = iota(indices.shape()[axis]) / at.x[1].shape()[axis + 1];
  const Tensor start = along_axis(element * at.x[0].shape()[axis + 1], axis, indices.rank());
  return at.parted(at.again({at.merged(0, axis), indices + start}), axis);
}

void check_gather(const Application& at) {
  expect_elements(at.x[0]);
  const int axis = at.attribute<Along>().axis;
  expect_axis(axis, at.x[0].shape.rank());
  expect(at.x[1].dtype == DType::i64 && agree_but_on(axis, at.x[0].shape, at.x[1].shape),
         "i64 indices with the table's other axes");
}

Tensor scatter_transpose(const Transposing& at, std::size_t operand, const Tensor& dy) {
  const Tensor& indices = at.known(1);
  const Form& updates = at.forms[2];
  const bool adds = at.attribute<Write>() == Write::add;
  if (operand == 0) return adds ? dy : at.again({dy, indices, zeros(updates.shape, updates.dtype)});
  Tensor read = take(dy, indices, 1, OutOfRange::zero);
  if (adds) return read;
  const Tensor turn = iota(indices.shape()[0]);
  const Tensor last =
      scatter(zeros({dy.shape()[1]}, DType::i64), indices, turn, 0, OutOfRange::zero);
  return where(along_axis(pick(last, indices) == turn, 1, 3), read, 0);
}

Tensor scatter_vmap(const Batched& at) {
  if (!at.is_batched[1]) return at.parted(at.again({at.merged(0, 0), at.x[1], at.merged(2, 0)}), 0);
  const std::int64_t length = at.x[0].shape()[-2];
  const Tensor start = along_axis(iota(at.batch_size) * length, 0, 2);
  const Tensor indices = where(at.x[1] < length, at.x[1] + start, at.batch_size * length);
  return at.parted(
      at.again({at.merged(0, 1), reshape(indices, {indices.shape().elements()}), at.merged(2, 1)}),
      1);
}

void check_scatter(const Application& at) {
  const Form& base = at.x[0];
  expect(base.shape.rank() == 3, "a base of three axes");
  expect(at.x[1].dtype == DType::i64 && at.x[1].shape.rank() == 1, "a vector of i64 indices");
  expect_elements(at.x[1]);
  expect(same_type(at.x[2], {base.dtype, with_axis(base.shape, 1, at.x[1].shape)}),
         "a slice of updates for each index");
  if (at.attribute<Write>() == Write::add) expect_accumulator_dtype(base);
}

/// Indices under a policy.
struct Indices {
  Indices(std::string_view operation, const Tensor& given, std::int64_t length, OutOfRange policy) {
    kIntegers.check(operation, given.dtype());
    const Tensor wide = saturated_i64(given);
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
  const Along along{axis, aligned.elements() == shape[axis]};
  const Tensor read =
      bind(kGather, along, {table, broadcast_to(reshape(indices.nearest, aligned), shape)});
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
  return as_one_operation({operation, x, given, updates, axis, policy}, [&] {
    const AroundAxis around(x.shape(), axis);
    const Indices indices(operation, given, around.length, policy);
    const std::int64_t count = given.shape().elements();
    if (count == 0) return x;
    const Tensor targets = policy == OutOfRange::clamp
                               ? indices.nearest
                               : where(indices.inside, indices.nearest, around.length);
    const DType dtype = how == Write::add ? accumulator_dtype(x.dtype()) : x.dtype();
    const Tensor written =
        bind(kScatter, how,
             {reshape(cast(x, dtype), {around.outer, around.length, around.inner}),
              reshape(targets, {count}),
              reshape(cast(updates, dtype), {around.outer, count, around.inner})});
    return cast(reshape(written, x.shape()), x.dtype());
  });
}

void check_other_axes(std::string_view subject, const Shape& found, const Shape& shape, int axis) {
  if (agree_but_on(axis, shape, found)) return;
  fail("{} the shape {}, which differs from {} on an axis other than {}", subject, found, shape,
       axis);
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

constexpr Primitive detail::kIota{
    .name = "iota",
    .family = Family::iota,
    .takes = {0, kAnyDType, kKind<ToShape>},
    .check = check_iota,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{DType::i64, at.attribute<ToShape>().shape}};
    },
    .jvp = zero_jvp,
    .vmap = elementwise_vmap,
};

constexpr Primitive detail::kGather{
    .name = "gather",
    .family = Family::gather,
    .takes = {2, kAnyDType, kKind<Along>},
    .check = check_gather,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{at.x[0].dtype, at.x[1].shape}};
    },
    .strides = [](const Attributes& attributes, const Shape& table) -> Strides {
      Strides view = Strides::row_major(table);
      view.strides[std::get<Along>(attributes).axis] = 0;
      return view;
    },
    .jvp = linear_jvp,
    .transpose = gather_transpose,
    .vmap = gather_vmap,
    .sharding =
        [](const Application& at) {
          AxisMap map = AxisMap::aligned(at.x);
          map.fates[0][at.attribute<Along>().axis] = Fate::combined();
          return map;
        },
};

constexpr Primitive detail::kScatter{
    .name = "scatter",
    .family = Family::scatter,
    .takes = {3, kAnyDType, kKind<Write>},
    .check = check_scatter,
    .forms = like_first,
    .jvp = linear_jvp,
    .transpose = scatter_transpose,
    .vmap = scatter_vmap,
    .sharding =
        [](const Application& at) {
          AxisMap map = AxisMap::all_but(1, at.x.first(1));
          const Fate count = at.attribute<Write>() == Write::add ? Fate::combined() : Fate();
          map.fates.push_back({count});
          map.fates.push_back({Fate::kept(0), count, Fate::kept(2)});
          return map;
        },
};

Tensor iota(std::int64_t length, DType dtype) {
  return as_one_operation({"iota", length, dtype},
                          [&] { return cast(bind(kIota, ToShape{{length}}, {}), dtype); });
}

Tensor take(const Tensor& x, const Tensor& indices, int axis, OutOfRange policy) {
  axis = resolve_axis("take", axis, x.shape());
  return as_one_operation({"take", x, indices, axis, policy}, [&] {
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
  check_other_axes("take_along_axis: the indices have", indices.shape(), x.shape(), axis);
  return as_one_operation({"take_along_axis", x, indices, axis, policy}, [&] {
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
  return as_one_operation({"dynamic_slice", x, axis, start, length}, [&] {
    const Tensor first = checked_start("dynamic_slice", start, length, x.shape()[axis]);
    return pick(x, first + iota(length), axis);
  });
}

Tensor dynamic_update(const Tensor& x, int axis, const Tensor& start, const Tensor& update) {
  axis = resolve_axis("dynamic_update", axis, x.shape());
  check_same_dtype("dynamic_update", x.dtype(), update.dtype());
  check_other_axes("dynamic_update: the update has", update.shape(), x.shape(), axis);
  return as_one_operation({"dynamic_update", x, axis, start, update}, [&] {
    const std::int64_t length = update.shape()[axis];
    const Tensor source =
        iota(x.shape()[axis]) - checked_start("dynamic_update", start, length, x.shape()[axis]);
    if (length == 0) return x;
    return where(along_axis((source >= 0) & (source < length), axis, x.rank()),
                 pick(update, source, axis), x);
  });
}

}  // namespace topos
