// Loops, branches, custom rules and transforms, whose bodies are random too.

#include <utility>

#include "io/conformance/generator.hpp"
#include "topos/control.hpp"
#include "topos/custom.hpp"
#include "topos/transforms.hpp"

namespace topos::io::conformance {

using namespace detail;

namespace {

using Function = std::function<Tensor(const Tensor&)>;

/// A body runs many times, so what it is given is kept small.
Tensor small_operand(Generator& g, const Accepts& accepts, int rank = 0) {
  constexpr std::int64_t kMostElements = 1100;
  Tensor x = g.operand(accepts, rank);
  if (x.shape().elements() <= kMostElements) return x;
  return fitted(x, g.shape(std::max(rank, 2), kMostElements), x.dtype());
}

/// A function from a form to the same one.
Function random_function(Generator& g, Repertory repertory = Repertory::everything) {
  return [&g, repertory](const Tensor& x) { return g.body({x}, form_of(x), repertory); };
}

/// The same for one that forward mode will meet.
Function forward_function(Generator& g) {
  return [&g](const Tensor& x) {
    const bool was_forward = std::exchange(g.is_forward, true);
    Tensor y = random_function(g)(x);
    g.is_forward = was_forward;
    return y;
  };
}

Tensor play_scan(Generator& g) {
  const Tensor init = small_operand(g, kAnyDType);
  const Repertory repertory = g.among({Repertory::everything, Repertory::elementwise});
  const std::int64_t length =
      g.one_in(30) ? 0 : g.length(repertory == Repertory::elementwise ? 17 : 6);
  const Tensor rows = g.operand(with_first_axis(init.shape(), length), init.dtype());
  ScanOptions options{.reverse = g.one_in(3)};
  if (g.one_in(4)) options.count = g.indices({}, length + 1, false);
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    const Tensor next = g.body({carry, row}, form_of(carry), repertory);
    return std::pair{next, g.among({carry, next, next, row})};
  };
  const auto [last, stack] = scan(step, init, rows, options);
  return g.one_in(2) ? last : stack;
}

/// Two carries of any forms, each of which may take the other's place, and two stacked results.
Tensor play_scan_of_pair(Generator& g) {
  using Pair = std::pair<Tensor, Tensor>;
  const Tensor first = small_operand(g, kAnyDType);
  const Tensor second = g.one_in(2) ? g.beside(first) : small_operand(g, kAnyDType);
  const Repertory repertory = g.among({Repertory::everything, Repertory::elementwise});
  const Tensor rows = g.operand(with_first_axis(second.shape(), g.length(6)), second.dtype());
  const auto step = [&](const Pair& now, const Tensor& row) {
    const auto& [a, b] = now;
    const Tensor next_a =
        g.one_in(3) ? fitted(b, a.shape(), a.dtype()) : g.body({a, b}, form_of(a), repertory);
    const Tensor next_b =
        g.one_in(3) ? fitted(a, b.shape(), b.dtype()) : g.body({b, row}, form_of(b), repertory);
    return std::pair{Pair{next_a, next_b}, Pair{a, g.among({next_a, next_b, row})}};
  };
  const ScanOptions options{.reverse = g.one_in(3)};
  const auto [last, stacks] = scan(step, Pair{first, second}, rows, options);
  g.remember(g.among({last.first, stacks.first}));
  return g.among({last.second, stacks.second});
}

Tensor play_iterate(Generator& g) {
  constexpr std::int64_t kMostSteps = 4;
  using State = std::pair<Tensor, Tensor>;
  const Tensor x = small_operand(g, kAnyDType);
  const auto step = [&](const State& now) {
    return State{now.first - 1, random_function(g)(now.second)};
  };
  const State first{g.indices({}, kMostSteps + 1, false), x};
  return iterate(kMostSteps, [](const State& now) { return now.first == 0; }, step, first).second;
}

Tensor play_branch(Generator& g) {
  const Tensor x = g.operand();
  const std::function<Tensor()> branch = [&] { return g.one_in(6) ? x : random_function(g)(x); };
  if (g.one_in(2)) return cond(g.operand({}, DType::boolean), branch, branch);
  const std::int64_t count = g.integer(1, 3);
  return switch_on(g.indices({}, count, false), std::vector(count, branch));
}

Tensor play_custom_rule(Generator& g) {
  const Tensor x = small_operand(g, kFloats);
  const Function function = random_function(g);
  switch (g.integer(0, g.is_forward ? 3 : 4)) {
    case 0:
      return remat(function)(x);
    case 1:
      return jit(function)(x);
    case 2:
      return custom_jvp(function, [](const Tensor& at, const Tensor& y, const Tensor& dx) {
        return dx * (at - y);
      })(x);
    case 3: {
      const auto scaled = [](const Tensor& factor, const Tensor& v) { return factor * v; };
      return custom_transpose(scaled, scaled)(detach(function(x)), x);
    }
    default:
      return custom_vjp([&](const Tensor& at) { return std::pair{function(at), cos(at)}; },
                        [](const Tensor& kept, const Tensor& dy) { return kept * dy; })(x);
  }
}

Tensor play_root(Generator& g) {
  const Tensor x = g.operand(kFloats);
  const Tensor square = abs(fitted(x, {g.integer(1, 3)}, compute_dtype(x.dtype()))) + 1;
  return root([&](const Tensor& t) { return t * t - square; }, [&] { return sqrt(square); });
}

Tensor play_grad(Generator& g) {
  const Tensor x = small_operand(g, kFloats);
  const Function loss = [&](const Tensor& at) {
    const Tensor y = random_function(g)(at);
    return sum(y * g.weights(y.shape(), y.dtype()));
  };
  return grad(loss)(x);
}

Tensor play_jvp(Generator& g) {
  const Tensor x = small_operand(g, kFloats);
  return jvp(forward_function(g), x, g.operand(x.shape(), x.dtype())).second;
}

Tensor play_vmap(Generator& g) {
  const Tensor x = small_operand(g, kAnyDType);
  const int axis = static_cast<int>(g.integer(0, x.rank()));
  std::vector<std::int64_t> lengths = x.shape().lengths();
  lengths.insert(lengths.begin() + axis, g.length(6));
  return vmap(random_function(g), {axis})(fitted(x, lengths, x.dtype()));
}

}  // namespace

constexpr Moves kConstructMoves{
    {play_scan, 5},   {play_scan_of_pair, 2}, {play_iterate, 2},
    {play_branch, 2}, {play_custom_rule, 3},  {play_root, 1},
    {play_grad, 8},   {play_jvp, 2},          {play_vmap, 4},
};

}  // namespace topos::io::conformance
