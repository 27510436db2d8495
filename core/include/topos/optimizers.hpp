#pragma once

// Optimisers are functions of trees, so inside `jit` they are part of the step's plan. `init` gives
// the state for some parameters, and `update` the next parameters and state. Leaves that are not
// floating stay as they are. The state of an f16 or bf16 leaf is f32.
//
// A `rate` is a number, or a floating scalar such as a schedule gives.

#include <cstdint>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/ops.hpp"
#include "topos/tree.hpp"

namespace topos::nn {

template <class Params>
struct SgdState {
  /// The i64 number of updates so far.
  Tensor step;
  Params velocity;
  TOPOS_FIELDS(step, velocity)
};

template <class Params>
struct AdamState {
  Tensor step;
  /// Running averages of the gradient and of its square.
  Params mean, square;
  TOPOS_FIELDS(step, mean, square)
};

struct Sgd;
struct AdamW;

}  // namespace topos::nn

namespace topos::detail {

/// The leaves of a state: a step of 0, then `moments` trees of zeros.
TOPOS_API std::vector<Tensor> initial_state(const Leaves& params, int moments);

// These give the leaves of the parameters, then those of the state.

TOPOS_API std::vector<Tensor> updated(const nn::Sgd& optimizer, const Leaves& params,
                                      const Leaves& gradients, const Leaves& state);
TOPOS_API std::vector<Tensor> updated(const nn::AdamW& optimizer, const Leaves& params,
                                      const Leaves& gradients, const Leaves& state);

TOPOS_API std::vector<Tensor> clipped(const Leaves& gradients, double limit);

template <class Optimizer, class Params, class State>
std::pair<Params, State> update(const Optimizer& optimizer, const Params& params,
                                const Params& gradients, const State& state) {
  return with_leaves(std::pair{params, state},
                     updated(optimizer, flatten(params), flatten(gradients), flatten(state)));
}

}  // namespace topos::detail

namespace topos::nn {

/// With g = gradient + `weight_decay` · p and velocity = `momentum` · velocity + g, p moves against
/// the velocity or, with `nesterov`, against g + `momentum` · velocity.
struct Sgd {
  Operand rate = 1e-2;
  double momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;

  template <class Params>
  static SgdState<Params> init(const Params& params) {
    return detail::with_leaves(SgdState<Params>{{}, params},
                               detail::initial_state(detail::flatten(params), 1));
  }
  template <class Params>
  std::pair<Params, SgdState<Params>> update(const Params& params, const Params& gradients,
                                             const SgdState<Params>& state) const {
    return detail::update(*this, params, gradients, state);
  }
};

/// Adam, in which p also shrinks by `rate` · `weight_decay` · p.
struct AdamW {
  Operand rate = 1e-3;
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double weight_decay = 1e-2;

  template <class Params>
  static AdamState<Params> init(const Params& params) {
    return detail::with_leaves(AdamState<Params>{{}, params, params},
                               detail::initial_state(detail::flatten(params), 2));
  }
  template <class Params>
  std::pair<Params, AdamState<Params>> update(const Params& params, const Params& gradients,
                                              const AdamState<Params>& state) const {
    return detail::update(*this, params, gradients, state);
  }
};

/// p moves against mean / (sqrt(square) + `epsilon`), both corrected for having started at 0.
struct Adam {
  Operand rate = 1e-3;
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;

  template <class Params>
  static AdamState<Params> init(const Params& params) {
    return AdamW::init(params);
  }
  template <class Params>
  std::pair<Params, AdamState<Params>> update(const Params& params, const Params& gradients,
                                              const AdamState<Params>& state) const {
    return AdamW{rate, beta1, beta2, epsilon, 0}.update(params, gradients, state);
  }
};

/// A rate that rises in a straight line, and then falls along half a cosine.
struct TOPOS_API CosineSchedule {
  double peak = 1e-3;
  /// The steps over which the rate rises from 0 to `peak`.
  std::int64_t warmup = 0;
  /// The step at which it has fallen to `floor`, where it stays. It must be above `warmup`.
  std::int64_t steps = 0;
  double floor = 0;

  /// The f64 rate at an integer step.
  Tensor operator()(const Tensor& step) const;
};

/// Scales all the leaves alike, so that their Euclidean norm together is at most `limit`.
template <class Tree>
Tree clip_by_global_norm(const Tree& gradients, double limit) {
  return detail::with_leaves(gradients, detail::clipped(detail::flatten(gradients), limit));
}

}  // namespace topos::nn
