#include "topos/optimizers.hpp"

#include <map>
#include <numbers>

#include "core/ops/entrywise.hpp"
#include "core/ops/lists.hpp"
#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

void check_decay(std::string_view optimizer, std::string_view name, double decay) {
  if (!(decay >= 0 && decay < 1)) fail("{}: {} is {}; expected 0 up to 1", optimizer, name, decay);
}

/// An f64 scalar that is worked out once for all the leaves, and rounded once for each dtype.
class Coefficient {
 public:
  explicit Coefficient(Tensor value) : value_(std::move(value)) {}

  Tensor like(const Tensor& x) {
    const auto [known, is_new] = rounded_.try_emplace(x.dtype());
    if (is_new) known->second = cast(value_, x.dtype());
    return known->second;
  }

 private:
  Tensor value_;
  std::map<DType, Tensor> rounded_;
};

Tensor rate_in_f64(std::string_view optimizer, const Operand& rate) {
  const auto* given = std::get_if<Tensor>(&Handles::value(rate));
  if (given == nullptr) return to_tensor(optimizer, rate, DType::f64);
  if (!is_floating(given->dtype()) || given->rank() != 0)
    fail("{}: the rate is {}; expected a floating scalar", optimizer, form_of(*given));
  return cast(*given, DType::f64);
}

/// The pattern whose values leaf `i` is, or null.
const Tensor* pattern_before(const Leaves& leaves, std::size_t i) {
  return i > 0 && form_of(leaves.tensors[i - 1]).is_pattern() ? &leaves.tensors[i - 1] : nullptr;
}

/// `function` of some tensors that are like leaf `i`, and so of their entries if that is sparse.
Tensors on_leaf(std::string_view operation, const Leaves& leaves, std::size_t i,
                const Tensors& tensors, FunctionRef<Tensors(TensorSpan)> function) {
  const Tensor* pattern = pattern_before(leaves, i);
  return pattern != nullptr ? on_entries(operation, *pattern, tensors, function)
                            : function(tensors);
}

/// Takes a parameter, its gradient and its moments in their compute dtype. Changes the moments, and
/// gives the next parameter.
using LeafUpdate = FunctionRef<Tensor(const Tensor&, const Tensor&, std::span<Tensor>)>;

/// The next parameters, step and moments.
Tensors update_leaves(std::string_view optimizer, const Leaves& params, const Leaves& gradients,
                      const Leaves& state, std::size_t moment_count, LeafUpdate update) {
  std::string state_structure;
  for (std::size_t k = 0; k < moment_count; ++k) state_structure += params.structure;
  if (gradients.structure != params.structure || state.structure != state_structure)
    fail("{}: the parameters, gradients and state differ in a size or a key", optimizer);

  const std::size_t count = params.tensors.size();
  Tensors next = chain(params.tensors, state.tensors);
  next[count] = next[count] + 1;
  const auto moment = [&](std::size_t k, std::size_t i) -> Tensor& {
    return next[(k + 1) * count + 1 + i];
  };
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& p = params.tensors[i];
    Tensors given{p, gradients.tensors[i]};
    for (std::size_t k = 0; k < moment_count; ++k) given.push_back(moment(k, i));
    for (const Tensor& other : given) {
      if (form_of(p).is_pattern()) {
        check_same_pattern(optimizer, p, other);
      } else if (pattern_before(params, i) == nullptr && other.shape() != p.shape()) {
        fail("{}: parameter {} is {}, but its gradient or state is {}", optimizer, i, form_of(p),
             form_of(other));
      }
    }
    const auto stepped = [&](TensorSpan leaves) {
      Tensors all(leaves.begin(), leaves.end());
      if (is_floating(p.dtype())) {
        for (Tensor& leaf : all) leaf = cast(leaf, compute_dtype(p.dtype()));
        all[0] = cast(update(all[0], all[1], std::span(all).subspan(2)), p.dtype());
      }
      all.erase(all.begin() + 1);
      return all;
    };
    // Moments take the parameter's own pattern, since they get its padding.
    const Tensors made = form_of(p).is_pattern() ? std::vector(1 + moment_count, p)
                                                 : on_leaf(optimizer, params, i, given, stepped);
    next[i] = made[0];
    for (std::size_t k = 0; k < moment_count; ++k) moment(k, i) = made[k + 1];
  }
  return next;
}

/// A power of two that brings the sum of the leaves' squares within f64. It is 1 but for extreme
/// values of f64 itself.
Tensor scale_for_squares(TensorSpan leaves) {
  Tensor largest = scalar(0.0);
  for (const Tensor& leaf : leaves) {
    if (leaf.shape().elements() == 0) continue;
    largest = maximum(largest, leaf.dtype() == DType::f64 ? max(abs(leaf)) : scalar(1.0));
  }
  return where(largest > 0x1p400, 0x1p-600, where(largest < 0x1p-400, 0x1p600, scalar(1.0)));
}

/// Adam clamps a gradient here, since an infinite second moment would stop its parameter for good.
/// The step does not depend on the size of such a gradient.
double largest_gradient(DType dtype) { return dtype == DType::f64 ? 0x1p511 : 0x1p63; }

}  // namespace

Tensors initial_state(const Leaves& params, int moments) {
  return as_one_operation_of_many([&] {
    Tensor step = scalar(std::int64_t{0});
    Tensors leaves;
    for (int k = 0; k < moments; ++k) {
      for (const Tensor& p : params.tensors) {
        const Tensor nothing = placed_like(p, zeros({}, compute_dtype(p.dtype())));
        leaves.push_back(
            form_of(p).is_pattern() ? p : placed_like(p, broadcast_to(nothing, p.shape())));
        // Committed now, it has the form that every later step gives it.
        step = placed_like(p, step);
      }
    }
    leaves.insert(leaves.begin(), step);
    return leaves;
  });
}

Tensors updated(const nn::Sgd& optimizer, const Leaves& params, const Leaves& gradients,
                const Leaves& state) {
  check_decay("Sgd", "the momentum", optimizer.momentum);
  return as_one_operation_of_many([&] {
    Coefficient rate(rate_in_f64("Sgd", optimizer.rate));
    const auto update = [&](const Tensor& p, const Tensor& gradient, std::span<Tensor> moments) {
      const double decay = optimizer.weight_decay;
      const Tensor g = decay == 0 ? gradient : gradient + p * decay;
      Tensor& velocity = moments[0];
      velocity = velocity * optimizer.momentum + g;
      return p - rate.like(p) * (optimizer.nesterov ? g + velocity * optimizer.momentum : velocity);
    };
    return update_leaves("Sgd", params, gradients, state, 1, update);
  });
}

Tensors updated(const nn::AdamW& optimizer, const Leaves& params, const Leaves& gradients,
                const Leaves& state) {
  check_decay("Adam", "beta1", optimizer.beta1);
  check_decay("Adam", "beta2", optimizer.beta2);
  if (!(optimizer.epsilon > 0))
    fail("Adam: epsilon is {}; expected more than 0", optimizer.epsilon);
  return as_one_operation_of_many([&] {
    const Tensor rate = rate_in_f64("Adam", optimizer.rate);
    const Tensor step = cast(state.tensors.front() + 1, DType::f64);
    Coefficient stride(rate / (1 - pow(optimizer.beta1, step)));
    Coefficient correction(1 / (1 - pow(optimizer.beta2, step)));
    Coefficient shrink(rate * optimizer.weight_decay);
    const auto update = [&](const Tensor& p, const Tensor& g, std::span<Tensor> moments) {
      const double most = largest_gradient(g.dtype());
      Tensor& mean = moments[0];
      Tensor& square = moments[1];
      // Each moment clamps `g` for itself, so that nothing is stored. An infinity becomes NaN.
      mean = mean * optimizer.beta1 + clamp(g * 0 + g, -most, most) * (1 - optimizer.beta1);
      square = square * optimizer.beta2 + minimum(g * g, most * most) * (1 - optimizer.beta2);
      const Tensor change =
          stride.like(p) * mean / (sqrt(square * correction.like(p)) + optimizer.epsilon);
      return p - (optimizer.weight_decay == 0 ? change : change + shrink.like(p) * p);
    };
    return update_leaves("Adam", params, gradients, state, 2, update);
  });
}

Tensors clipped(const Leaves& gradients, double limit) {
  if (!(limit > 0)) fail("clip_by_global_norm: the limit is {}; expected more than 0", limit);
  return as_one_operation_of_many([&] {
    Tensors terms;
    for (std::size_t i = 0; i < gradients.tensors.size(); ++i) {
      const Tensor& leaf = gradients.tensors[i];
      if (!is_floating(leaf.dtype())) continue;
      const Tensor* pattern = pattern_before(gradients, i);
      terms.push_back(pattern != nullptr ? with_zero_padding(*pattern, leaf) : leaf);
    }
    const Tensor scale = scale_for_squares(terms);
    Tensor total = scalar(0.0);
    for (const Tensor& leaf : terms) {
      // The gradients that need clipping most have squares that f32 cannot hold.
      const Tensor wide = cast(leaf, DType::f64) * scale;
      total = total + sum(wide * wide);
    }
    // The whole factor may be too small for f64, so f64 leaves take it in two parts.
    const Tensor norm = sqrt(total), is_within = norm <= limit * scale;
    const Tensor first = where(is_within, 1, scale), second = where(is_within, 1, limit / norm);
    Coefficient factor(first * second);
    const auto scaled = [&](TensorSpan one) {
      const DType dtype = one[0].dtype();
      const Tensor wide = cast(one[0], compute_dtype(dtype));
      return std::vector{dtype == DType::f64 ? wide * first * second
                                             : cast(wide * factor.like(wide), dtype)};
    };
    Tensors leaves = gradients.tensors;
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (is_floating(leaves[i].dtype()))
        leaves[i] = on_leaf("clip_by_global_norm", gradients, i, {leaves[i]}, scaled).front();
    }
    return leaves;
  });
}

}  // namespace detail

Tensor nn::CosineSchedule::operator()(const Tensor& step) const {
  detail::kIntegers.check("CosineSchedule", step.dtype());
  if (warmup < 0 || steps <= warmup)
    detail::fail("CosineSchedule: {} steps of warm-up do not fit in {} steps", warmup, steps);
  return detail::as_one_operation([&] {
    const Tensor t = cast(step, DType::f64);
    const Tensor progress = clamp((t - warmup) / (steps - warmup), 0, 1);
    const Tensor falling = floor + (peak - floor) / 2 * (1 + cos(std::numbers::pi * progress));
    return where(t < warmup, peak * t / warmup, falling);
  });
}

}  // namespace topos
