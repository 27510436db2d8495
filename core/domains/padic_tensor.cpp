// Making, reading and reshaping p-adic tensors.

#include "core/domains/padic.hpp"
#include "core/domains/wide.hpp"
#include "core/ops/lists.hpp"
#include "core/tensor/sharding.hpp"

namespace topos {
namespace detail::modular {
namespace {

/// `limbs` with only the `known` digits of each element.
Tensor truncated(const PadicRing& ring, const Tensor& limbs, const Tensor& known) {
  const int digits = ring.limb_digits();
  const auto powers = tabulate(digits + 1, [&](int i) { return power_of(ring, i); });
  const Tensor below = along_axis(iota(ring.limbs(), DType::i32) * digits, 0, limbs.rank());
  return fmod(limbs, pick(tensor(powers, {digits + 1}), known - below));
}

/// The limbs of numbers whose planar limbs, before any carry, have any integer dtype.
Planar from_integers(const PadicRing& ring, const Tensor& integers) {
  Wide sums{cast(integers, DType::i64), size_of(integers.dtype()) < 8 ? 0x1p32 : 0x1p64};
  if (integers.dtype() == DType::u64) sums.estimate = cast(integers, DType::f64);
  return {carried(ring, sums)};
}

}  // namespace

Planar Planar::reshaped(const Shape& shape) const {
  return {reshape(limbs, with_first_axis(shape, limbs.shape()[0])),
          known ? std::optional(reshape(*known, shape)) : std::nullopt};
}

Planar Planar::broadcast(const Shape& shape) const {
  std::vector<std::int64_t> lengths = limbs.shape().lengths();
  lengths.insert(lengths.begin() + 1, shape.rank() + 1 - limbs.rank(), 1);
  return {broadcast_to(reshape(limbs, lengths), with_first_axis(shape, lengths[0])),
          known ? std::optional(broadcast_to(*known, shape)) : std::nullopt};
}

Planar PadicHandles::planar(const PadicTensor& x) {
  // Unlike a transposition, a reshape is never copied.
  if (x.ring_.limbs() == 1) return {reshape(x.limbs_, with_first_axis(x.shape(), 1)), x.known_};
  return {move_axis(x.limbs_, x.limbs_.rank() - 1, 0), x.known_};
}

PadicTensor computed(const PadicRing& ring, FunctionRef<Planar()> body, std::vector<Tensor>* more) {
  std::vector<Tensor> no_more;
  std::vector<Tensor>& others = more != nullptr ? *more : no_more;
  std::vector<Tensor> results = as_one_operation_of_many([&] {
    const auto [limbs, known] = body();
    std::vector<Tensor> all = others;
    all.push_back(move_axis(known ? truncated(ring, limbs, *known) : limbs, 0, limbs.rank() - 1));
    if (known) all.push_back(placed_like(limbs, *known));
    return all;
  });
  const std::size_t first = others.size();
  std::copy_n(results.begin(), first, others.begin());
  return PadicHandles::tensor(
      ring, results[first],
      results.size() > first + 1 ? std::optional(results.back()) : std::nullopt);
}

}  // namespace detail::modular

using namespace detail;
using namespace detail::modular;

PadicTensor::PadicTensor(const PadicScalar& value)
    : ring_(value.ring()), limbs_(tensor(value.limbs(), {ring_.limbs()})) {}

Shape PadicTensor::shape() const { return with_axis(limbs_.shape(), limbs_.rank() - 1, {}); }

Representation PadicTensor::representation() const {
  Representation stored = limbs_.representation();
  if (stored.kind() != Representation::Kind::dense_tensor) return stored;
  const Layout word = limbs_.rank() == 1 ? Layout::scalar : Layout::contiguous;
  const Layout exact = ring_.limbs() > 1 ? Layout::padic_limb_array : word;
  return {stored.kind(), known_ ? Layout::padic_ball : exact, limbs_.placement()};
}

PadicTensor PadicTensor::to(const Placement& placement) const {
  // The axis of the limbs is not the caller's to count or to shard.
  const Placement resolved = Sharding::of(placement, shape()).placement(shape());
  return tree_map([&](const Tensor& leaf) { return leaf.to(resolved); }, *this);
}

std::vector<PadicScalar> PadicTensor::to_vector() const {
  const std::vector<std::int64_t> all = limbs_.to_vector<std::int64_t>();
  std::vector<PadicScalar> values;
  values.reserve(all.size() / ring_.limbs());
  for (auto first = all.begin(); first != all.end(); first += ring_.limbs())
    values.push_back(PadicHandles::scalar(ring_, {first, first + ring_.limbs()}));
  return values;
}

PadicScalar PadicTensor::item() const {
  if (shape().elements() != 1) fail("item: the shape is {}; expected one element", shape());
  return to_vector().front();
}

PadicTensor padic(const Tensor& integers, const PadicRing& ring) {
  kIntegers.check("padic", integers.dtype());
  return computed(ring, [&] {
    const Tensor lowest = reshape(integers, with_first_axis(integers.shape(), 1));
    return from_integers(ring, pad_axis(lowest, 0, {0, ring.limbs() - 1}));
  });
}

PadicSparse padic(const SparseTensor& integers, const PadicRing& ring) {
  return {integers, padic(integers.values(), ring)};
}

PadicTensor padic(const std::vector<PadicScalar>& values, const Shape& shape,
                  const PadicRing& ring) {
  if (std::ssize(values) != shape.elements())
    fail("padic: there are {} values, but {} has {}", values.size(), shape, shape.elements());
  std::vector<std::int64_t> limbs;
  limbs.reserve(values.size() * ring.limbs());
  for (const PadicScalar& value : values) {
    common_ring("padic", value.ring(), ring);
    limbs.insert(limbs.end(), value.limbs().begin(), value.limbs().end());
  }
  return PadicHandles::tensor(ring, tensor(limbs, chain<std::int64_t>(shape, Shape{ring.limbs()})));
}

PadicTensor padic_from_limbs(const Tensor& limbs, const PadicRing& ring) {
  kIntegers.check("padic_from_limbs", limbs.dtype());
  if (limbs.rank() == 0 || limbs.shape()[-1] != ring.limbs()) {
    fail("padic_from_limbs: the shape is {}; expected a last axis of {}, for {}", limbs.shape(),
         ring.limbs(), to_string(ring));
  }
  return computed(ring, [&] { return from_integers(ring, move_axis(limbs, limbs.rank() - 1, 0)); });
}

PadicTensor detail::in_normal_form(const PadicTensor& x) {
  const PadicRing& ring = x.ring();
  return computed(ring, [&] {
    const auto [limbs, known] = PadicHandles::planar(x);
    return Planar{from_integers(ring, limbs).limbs,
                  known ? std::optional(clamp(*known, 0, ring.precision())) : std::nullopt};
  });
}

PadicTensor ball(const PadicTensor& centre, const Operand& digits) {
  const auto* given = std::get_if<Tensor>(&Handles::value(digits));
  const Tensor counts = given != nullptr ? *given : to_tensor("ball", digits, DType::i64);
  kIntegers.check("ball", counts.dtype());
  if (broadcast_shapes(counts.shape(), centre.shape()) != centre.shape())
    fail("ball: the digits, {}, do not broadcast to {}", counts.shape(), centre.shape());
  return computed(centre.ring(), [&] {
    require(counts >= 0, "a ball's digits must be 0 or more");
    // This cast saturates, whatever the dtype.
    const Tensor narrow = cast(cast(counts, DType::f64), DType::i32);
    return Planar{PadicHandles::planar(centre).limbs, minimum(narrow, precision(centre))};
  });
}

Tensor precision(const PadicTensor& x) {
  return as_one_operation([&] {
    const std::optional<Tensor> known = PadicHandles::planar(x).known;
    return known ? *known
                 : placed_like(x.limbs(), full(x.shape(), x.ring().precision(), DType::i32));
  });
}

PadicTensor reshape(const PadicTensor& x, const Shape& shape) {
  if (shape.elements() != x.shape().elements()) {
    fail("reshape: {} has {} elements, but {} has {}", x.shape(), x.shape().elements(), shape,
         shape.elements());
  }
  const auto reshaped = [&](const Tensor& leaf) {
    return reshape(leaf,
                   chain<std::int64_t>(shape, tail(leaf.shape().lengths(), x.shape().rank())));
  };
  return tree_map(reshaped, x);
}

PadicTensor transpose(const PadicTensor& x) {
  const auto transposed = [&](const Tensor& leaf) {
    Axes order = all_axes(leaf);
    std::reverse(order.begin(), order.begin() + x.shape().rank());
    return transpose(leaf, order);
  };
  return tree_map(transposed, x);
}

}  // namespace topos
