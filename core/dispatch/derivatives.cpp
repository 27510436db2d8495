// The derivatives of C++ functions: each traces one, checks its trees, and applies derivations.

#include <algorithm>
#include <numeric>

#include "core/dispatch/site.hpp"
#include "core/ops/entrywise.hpp"
#include "core/ops/support.hpp"
#include "topos/transforms.hpp"

namespace topos::detail {
namespace {

/// What a tree's derivative must look like. It holds none of the tree's elements.
class Outline {
 public:
  Outline(std::vector<Form> forms, std::vector<std::string> paths, std::span<const Tensor> leaves)
      : forms_(std::move(forms)), paths_(std::move(paths)), patterns_(forms_.size()) {
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (forms_[i].is_pattern()) patterns_[i] = leaves[i];
    }
  }
  Outline(const std::vector<Tensor>& leaves, std::vector<std::string> paths)
      : Outline(forms_of(leaves), std::move(paths), leaves) {}

  /// The leaves of `given`, with the primals' padding. Throws InputError unless it has these.
  std::vector<Tensor> checked(std::string_view operation, std::string_view noun,
                              const Labelled& given) const {
    const auto [expected, found] = std::ranges::mismatch(paths_, given.paths);
    if (found != given.paths.end())
      fail("{}: there is a {}{}, but no such primal", operation, noun, *found);
    if (expected != paths_.end()) fail("{}: there is no {}{}", operation, noun, *expected);
    std::vector<Tensor> leaves = given.tensors;
    for (std::size_t i = 0; i < forms_.size(); ++i) {
      const Form& form = form_of(leaves[i]);
      if (forms_[i].is_pattern()) {
        check_same_pattern(operation, patterns_[i], leaves[i]);
        leaves[i] = patterns_[i];
        leaves[i + 1] = resized_values(leaves[i + 1], *forms_[i].capacity);
      } else if (form.dtype != forms_[i].dtype || form.shape != forms_[i].shape) {
        fail("{}: the {}{} is {}; expected {}", operation, noun, paths_[i], form, forms_[i]);
      }
    }
    return leaves;
  }

  /// The leaves of a derivative, each where its primal lies.
  std::vector<Tensor> filled(Tangents derivatives) const {
    std::vector<Tensor> leaves = patterns_;
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (forms_[i].is_pattern()) continue;
      leaves[i] = derivatives[i].or_zeros(forms_[i]);
      if (forms_[i].placement) leaves[i] = leaves[i].to(*forms_[i].placement);
    }
    return leaves;
  }

 private:
  std::vector<Form> forms_;
  std::vector<std::string> paths_;
  std::vector<Tensor> patterns_;
};

TracedCall trace_as_given(const Call& call) {
  return trace_call(call, forms_of(call.arguments.tensors));
}

std::vector<Form> output_forms(const TracedCall& traced) {
  return items_of(traced.closed.program->forms, traced.closed.program->outputs);
}

/// Runs `body` as one plan, and divides its results after the first `count`.
Differentiated both_at_once(const TracedCall& traced, std::size_t count,
                            FunctionRef<std::vector<Tensor>()> body) {
  std::vector<Tensor> all = as_one_operation_of_many(body);
  const auto middle = all.begin() + static_cast<std::ptrdiff_t>(count);
  return {{{all.begin(), middle}, traced.skeleton}, {middle, all.end()}};
}

void extend(std::vector<Tensor>& list, std::span<const Tensor> more) {
  list.insert(list.end(), more.begin(), more.end());
}

/// The leaves of one argument.
struct LeafRange {
  LeafRange(const LeafCounts& counts, std::size_t argument)
      : first(std::reduce(counts.begin(), counts.begin() + static_cast<std::ptrdiff_t>(argument))),
        count(counts[argument]) {}

  template <class T>
  std::span<const T> of(const std::vector<T>& all) const {
    return std::span(all).subspan(first, count);
  }

  std::size_t first, count;
};

Flags leaves_to_vary(std::string_view operation, const Call& call, const LeafCounts& counts,
                     const std::vector<std::size_t>& which) {
  Flags vary(call.arguments.tensors.size());
  for (const std::size_t argument : which) {
    const LeafRange range(counts, argument);
    const std::span leaves = range.of(call.arguments.tensors);
    if (!leaves.empty() && std::ranges::none_of(leaves, is_floating, &Tensor::dtype)) {
      fail("{}: argument {} is {}; expected a floating dtype", operation, argument,
           leaves.back().dtype());
    }
    std::fill_n(vary.begin() + static_cast<std::ptrdiff_t>(range.first), range.count, true);
  }
  return vary;
}

LeafMap as_leaf_map(std::string_view operation, Direction direction, LinearMap map, Outline from,
                    Outline to) {
  return [=](const Labelled& given) {
    const bool forward = direction == Direction::forward;
    const std::vector<Tensor> leaves =
        from.checked(operation, forward ? "tangent" : "cotangent", given);
    const std::vector<Tangent> seeds(leaves.begin(), leaves.end());
    return as_one_operation_of_many(
        [&] { return to.filled(forward ? map.forward(leaves) : map.backward(seeds)); });
  };
}

/// A vector for each element of the flagged `forms`, in which that element is 1 and all others 0.
struct Basis {
  Basis(std::span<const Form> forms, const Flags& flags) {
    for (std::size_t i = 0; i < forms.size(); ++i) {
      starts.push_back(size);
      if (flags[i]) size += forms[i].shape.elements();
    }
    for (std::size_t i = 0; i < forms.size(); ++i) {
      if (!flags[i]) continue;
      const Shape& shape = forms[i].shape;
      const Tensor ones = along_axis(iota(size) - starts[i], 0, 2) == iota(shape.elements());
      vectors.push_back(reshape(cast(ones, forms[i].dtype), with_first_axis(shape, size)));
    }
  }

  std::int64_t size = 0;
  std::vector<std::int64_t> starts;
  /// One for each flag that is set.
  std::vector<Tensor> vectors;
};

/// The images of `basis` under the map or its transpose, along a first axis.
std::vector<Tangent> images(const LinearMap& map, Direction direction, const Basis& basis) {
  const Flags all(basis.vectors.size(), true);
  if (direction == Direction::forward)
    return among_zeros<Tensor>(map_batch(map.closed, basis.vectors, all, {basis.size}), map.writes);
  const Program& program = *map.closed.program;
  Flags reached;
  const ClosedProgram transposed =
      trace_program(items_of(program.forms, program.outputs), [&](const std::vector<Tensor>& dy) {
        std::vector<Tensor> cotangents;
        for (const Tangent& dx : map.backward(among_zeros<Tensor>(dy, map.writes))) {
          reached.push_back(!dx.is_zero());
          if (reached.back()) cotangents.push_back(dx.value());
        }
        return cotangents;
      });
  return among_zeros<Tensor>(map_batch(transposed, basis.vectors, all, {basis.size}), reached);
}

}  // namespace

Differentiated jvp_call(const Call& call, const Labelled& tangents) {
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  const std::vector<Tensor> leaves =
      Outline(arguments, call.argument_paths()).checked("jvp", "tangent", tangents);
  const TracedCall traced = trace_as_given(call);
  const std::vector<Tangent> seeds(leaves.begin(), leaves.end());
  return both_at_once(traced, traced.names.results.size(), [&] {
    auto [all, slopes] = push_forward(without_calls(traced.closed), arguments, seeds);
    extend(all, Outline(all, {}).filled(slopes));
    return all;
  });
}

Differentiated gradient_call(const Call& call, const LeafCounts& counts,
                             const std::vector<std::size_t>& which, Wanted wanted) {
  const std::string_view operation = wanted == Wanted::both ? "value_and_grad" : "grad";
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  const Flags vary = leaves_to_vary(operation, call, counts, which);
  const TracedCall traced = trace_as_given(call);
  const std::vector<Form> results = output_forms(traced);
  if (results.empty()) fail("{}: the result has no leaf; expected one floating element", operation);
  if (!is_floating(results[0].dtype) || results[0].shape.elements() != 1) {
    fail("{}: the result{} is {}; expected one floating element (sum it, or use vjp)", operation,
         traced.names.results[0], results[0]);
  }

  const Linearization linearization(traced.closed, vary);
  return both_at_once(traced, wanted == Wanted::both ? results.size() : 0, [&] {
    auto [all, derivative] = linearization.at(arguments);
    std::vector<Tangent> seeds(results.size());
    seeds[0] = ones(results[0].shape, results[0].dtype);
    const std::vector<Tensor> gradients = Outline(arguments, {}).filled(derivative.backward(seeds));
    if (wanted == Wanted::gradient) all.clear();
    for (const std::size_t argument : which) extend(all, LeafRange(counts, argument).of(gradients));
    return all;
  });
}

Linearized linearize_call(const Call& call, SiteCache* cache, Direction direction) {
  const auto made = cache != nullptr ? linearize_site(*cache, call)
                                     : std::make_shared<const LinearizedCall>(trace_as_given(call));
  auto [outputs, derivative] = made->linearization.at(call.arguments.tensors);
  const Outline in(call.arguments.tensors, made->traced.names.arguments);
  const Outline out(outputs, made->traced.names.results);
  return {{std::move(outputs), made->traced.skeleton},
          direction == Direction::forward
              ? as_leaf_map("linearize", direction, std::move(derivative), in, out)
              : as_leaf_map("vjp", direction, std::move(derivative), out, in)};
}

LeafMap transpose_call(const Call& call) {
  const TracedCall traced = trace_as_given(call);
  traced.check_dense_results("linear_transpose");
  return as_leaf_map("linear_transpose", Direction::reverse,
                     as_linear_map(traced.closed, call.arguments.tensors),
                     Outline(output_forms(traced), traced.names.results, {}),
                     Outline(call.arguments.tensors, traced.names.arguments));
}

Returned jacobian_call(const Call& call, const LeafCounts& counts, std::size_t which,
                       Direction direction) {
  const bool forward = direction == Direction::forward;
  const std::string_view operation = forward ? "jacfwd" : "jacrev";
  const Flags vary = leaves_to_vary(operation, call, counts, {which});
  const TracedCall traced = trace_as_given(call);
  traced.check_dense_results(operation);
  const std::vector<Form> inputs = forms_of(call.arguments.tensors);
  const std::vector<Form> outputs = output_forms(traced);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (vary[i] && inputs[i].is_pattern())
      fail("{}: argument {} has a SparseTensor; expected dense leaves", operation, which);
  }

  const auto all_blocks = [&] {
    const LinearMap map = Linearization(traced.closed, vary).at(call.arguments.tensors).derivative;
    const Basis basis(forward ? inputs : outputs, forward ? map.reads : map.writes);
    const std::vector<Tangent> found = images(map, direction, basis);
    const auto block = [&](std::size_t out, std::size_t in) {
      const Shape shape = with_axis(with_first_axis(inputs[in].shape, 1), 0, outputs[out].shape);
      const Tangent& image = found[forward ? out : in];
      if (image.is_zero() || !map.writes[out] || !map.reads[in])
        return zeros(shape, (forward ? outputs[out] : inputs[in]).dtype);
      const std::int64_t start = basis.starts[forward ? in : out];
      const std::int64_t size = (forward ? inputs[in] : outputs[out]).shape.elements();
      const Tensor own = slice(image.value(), 0, start, start + size);
      return reshape(forward ? move_axis(own, 0, own.rank() - 1) : own, shape);
    };
    std::vector<Tensor> blocks;
    for (std::size_t out = 0; out < outputs.size(); ++out) {
      for (std::size_t in = 0; in < inputs.size(); ++in) {
        if (vary[in]) blocks.push_back(placed_like(call.arguments.tensors[in], block(out, in)));
      }
    }
    return blocks;
  };
  return {as_one_operation_of_many(all_blocks), traced.skeleton};
}

Returned shapes_call(const Call& call) {
  Returned variables;
  trace_call(call, forms_of(call.arguments.tensors), &variables);
  return variables;
}

}  // namespace topos::detail
