#include "io/conformance/passing.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <string>

#include "core/ops/primitives.hpp"
#include "core/ops/support.hpp"
#include "core/tensor/lists.hpp"
#include "core/transforms/derivations.hpp"
#include "io/models/random.hpp"
#include "io/tracing/on_host.hpp"
#include "topos/layouts.hpp"
#include "topos/sparse_ops.hpp"

namespace topos::io::conformance {

using namespace detail;

namespace {

// Views

/// Where the positions of one axis lie along a longer one.
struct Spacing {
  Spacing(Random& random, int along, std::int64_t count)
      : axis(along),
        length(count),
        before(random.below(4)),
        step(1 + random.below(3)),
        after(random.below(2)),
        is_flipped(random.below(3) == 0) {}

  /// Other elements of `x` fill the gaps.
  Tensor spaced(const Tensor& x) const {
    std::vector<std::int64_t> sources(end() + after);
    std::iota(sources.begin(), sources.end(), 1);
    for (std::int64_t& source : sources) source %= length;
    for (std::int64_t i = 0; i < length; ++i)
      sources[before + i * step] = is_flipped ? length - 1 - i : i;
    return take(x, tensor(sources, {std::ssize(sources)}), axis, OutOfRange::clamp);
  }

  Tensor viewed(const Tensor& stored) const {
    const Tensor part = slice(stored, axis, before, end(), step);
    return is_flipped ? flip(part, axis) : part;
  }

  std::int64_t end() const { return before + (length - 1) * step + 1; }

  int axis;
  std::int64_t length, before, step, after;
  bool is_flipped;
};

/// The elements of `x`, mostly in another layout. The view is taken on `device`, if there is one.
Tensor laid_out(const Tensor& x, std::optional<DeviceId> device) {
  if (form_of(x).is_pattern() || x.rank() == 0 || x.shape().elements() == 0) return x;
  Random random(Purpose::programs, std::stoull(digest({x}).substr(0, 16), nullptr, 16));
  const auto placed = [&](const Tensor& y) { return device ? y.to(*device) : y; };
  if (random.below(4) == 0) return x;
  if (random.below(6) == 0) {
    std::vector<std::int64_t> tile(std::min(x.rank(), 1 + random.below(2)));
    for (std::int64_t& side : tile) side = 1 + random.below(8);
    return placed(blocked(x, tile));
  }

  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis)
    order.insert(order.begin() + random.below(axis + 1), axis);
  std::vector<Spacing> spacings;
  for (const int axis : std::span(order).first(std::min(x.rank(), random.below(3))))
    spacings.emplace_back(random, axis, x.shape()[axis]);
  if (random.below(3) == 0) std::ranges::sort(order);

  const std::vector<Tensor> stored = compute_on_host([&] {
    Tensor wide = x;
    for (const Spacing& spacing : spacings) wide = spacing.spaced(wide);
    return std::vector{transpose(wide, order)};
  });
  Tensor view = transpose(placed(stored.front()), inverse_of(order));
  for (const Spacing& spacing : spacings) view = spacing.viewed(view);
  return view;
}

// Sparse arguments

/// Rewrites a program for patterns that have a larger capacity.
class Widening {
 public:
  explicit Widening(const Program& narrow) : narrow_(narrow), wide_(narrow) {
    wide_.equations.clear();
    for (const ValueId parameter : wide_.parameters) {
      std::optional<std::int64_t>& capacity = wide_.forms[parameter].capacity;
      if (capacity) capacity = size_bucket(*capacity + 1);
    }
  }

  /// Has a product read its values from the parameter itself, which is then given too short. Says
  /// whether the parameter is the values of a product.
  bool lengthen(std::size_t parameter) {
    const ValueId values = narrow_.parameters[parameter];
    const auto product = std::ranges::find_if(narrow_.equations, [&](const Equation& equation) {
      return equation.family() == Family::sparse_matmul && equation.operands[1] == values;
    });
    if (product == narrow_.equations.end()) return false;
    const Form& form = narrow_.forms[values];
    const ValueId longer = wide_.forms.add({form.dtype, {capacity_of(*product)}});
    wide_.parameters[parameter] = lengthened_[values] = longer;
    call(longer, values, [&](const Tensor& x) { return slice(x, 0, 0, form.shape[0]); });
    return true;
  }

  Program program() && {
    for (Equation equation : narrow_.equations) {
      for (ProgramRef& body : bodies_of(equation.attributes))
        body = std::make_shared<const Program>(Widening(*body).program());
      if (equation.family() == Family::sampled_matmul) {
        add_sampled_product(std::move(equation));
        continue;
      }
      if (equation.family() == Family::sparse_matmul)
        equation.operands[1] = padded(equation.operands[1], capacity_of(equation));
      wide_.equations.push_back(std::move(equation));
    }
    return std::move(wide_);
  }

 private:
  std::int64_t capacity_of(const Equation& product) const {
    return *wide_.forms[product.operands[0]].capacity;
  }

  /// `function` captures nothing.
  void call(ValueId operand, ValueId result, FunctionRef<Tensor(const Tensor&)> function) {
    const ClosedProgram callee =
        trace_program(std::array{wide_.forms[operand]},
                      [&](const std::vector<Tensor>& x) { return std::vector{function(x[0])}; });
    wide_.equations.push_back({&kCall, Callee{callee.program}, {operand}, {result}});
  }

  /// No product may read the padding, so it is not zeros.
  ValueId padded(ValueId values, std::int64_t capacity) {
    if (const auto known = lengthened_.find(values); known != lengthened_.end())
      return known->second;
    const ValueId longer = wide_.forms.add({wide_.forms[values].dtype, {capacity}});
    call(values, longer, [&](const Tensor& x) {
      return concatenate({x, flip(iota(capacity - x.shape()[0], x.dtype()), 0)});
    });
    return longer;
  }

  /// Its padding must be zeros, or else the result is spoilt.
  void add_sampled_product(Equation equation) {
    const ValueId dots = equation.results[0];
    const Form& form = narrow_.forms[dots];
    const std::int64_t entries = form.shape[0];
    const std::int64_t capacity = capacity_of(equation);
    const ValueId longer = equation.results[0] = wide_.forms.add({form.dtype, {capacity}});
    wide_.equations.push_back(std::move(equation));
    call(longer, dots, [&](const Tensor& x) {
      const Tensor is_spoilt = any(cast(slice(x, 0, entries, capacity), DType::boolean));
      return where(is_spoilt, iota(entries, x.dtype()), slice(x, 0, 0, entries));
    });
  }

  const Program& narrow_;
  Program wide_;
  std::map<ValueId, ValueId> lengthened_;
};

/// Patterns and their values move from the constants to the end of the arguments.
Case with_sparse_arguments(const Case& plain) {
  const ClosedProgram flat = lowered(plain.closed);
  Widening widening(*flat.program);
  Flags is_sparse;
  for (const ValueId parameter : flat.program->parameters)
    is_sparse.push_back(flat.program->forms[parameter].is_pattern() ||
                        widening.lengthen(is_sparse.size()));
  Program program = std::move(widening).program();

  Case result{.arguments = plain.arguments};
  std::vector<ValueId> constants;
  std::vector<ValueId> arguments(arguments_of(program).begin(), arguments_of(program).end());
  for (std::size_t i = 0; i < program.constants; ++i) {
    (is_sparse[i] ? arguments : constants).push_back(program.parameters[i]);
    (is_sparse[i] ? result.arguments : result.closed.constants).push_back(flat.constants[i]);
  }
  program.constants = constants.size();
  program.parameters = chain<ValueId>(constants, arguments);
  result.closed.program = made_by("passing", std::move(program));
  return result;
}

}  // namespace

Passing Passing::of_seed(std::uint64_t seed) {
  constexpr std::array<Passing, 5> kInTurn{{{}, {true, false}, {}, {false, true}, {true, true}}};
  return kInTurn[seed % kInTurn.size()];
}

Case passed(const Case& plain, Passing passing, DeviceId device) {
  Case result = passing.sparse_arguments ? with_sparse_arguments(plain) : plain;
  if (!passing.views) return result;
  for (Tensor& constant : result.closed.constants) constant = laid_out(constant, std::nullopt);
  for (Tensor& argument : result.arguments) argument = laid_out(argument, device);
  return result;
}

}  // namespace topos::io::conformance
