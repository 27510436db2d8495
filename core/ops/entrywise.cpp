#include "core/ops/entrywise.hpp"

#include <algorithm>
#include <map>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/primitives.hpp"
#include "core/ops/support.hpp"
#include "topos/sparse_ops.hpp"

namespace topos::detail {
namespace {

bool may_be_padded(const Tensor& pattern) {
  return is_traced(pattern) && !form_of(pattern).is_sharded();
}

/// True at each entry, and false in the padding, to which a sampled product gives zeros.
Tensor entry_mask(const Tensor& pattern) {
  const Form& form = form_of(pattern);
  const SparseTensor places = Handles::sparse(pattern, zeros({*form.capacity}));
  return Handles::stored_values(
             sampled_matmul(places, ones({form.shape[0], 1}), ones({1, form.shape[1]}))) != 0;
}

/// Watches a pattern in the open trace while it lives.
class PatternWatch {
 public:
  explicit PatternWatch(std::shared_ptr<TracedPattern> pattern)
      : before_(Trace::current()->watch(std::move(pattern))) {}
  ~PatternWatch() { Trace::current()->watch(std::move(before_)); }
  PatternWatch(const PatternWatch&) = delete;
  PatternWatch& operator=(const PatternWatch&) = delete;

 private:
  std::shared_ptr<TracedPattern> before_;
};

/// Records work on a pattern's exact entries again, on its padded values.
class Stretcher {
 public:
  explicit Stretcher(Tensor pattern)
      : pattern_(std::move(pattern)), exact_{pattern_of(example_of(pattern_))->entries()} {}

  void add(ValueId exact, Tensor padded) { padded_[exact] = std::move(padded); }

  /// False if the equation would be another one for another count of entries.
  bool stretch(const Equation& equation) {
    const auto is_stretched = [&](ValueId value) { return padded_.contains(value); };
    const bool is_like_entries =
        equation.results.size() == 1 && form(equation.results[0]).shape == exact_;
    if (std::ranges::none_of(equation.operands, is_stretched)) {
      if (equation.primitive == &kBroadcast && is_like_entries)
        add(equation.results[0], repeated(equation.operands[0]));
      return true;
    }
    if (!is_like_entries || equation.primitive->sharding != elementwise_sharding) return false;
    if (equation.primitive == &kPlace && form(equation.results[0]).is_sharded()) return false;
    std::vector<Tensor> operands;
    for (const ValueId operand : equation.operands) {
      // Beside a single entry, one element needs no broadcast.
      if (!is_stretched(operand) && form(operand).shape != Shape{1}) return false;
      operands.push_back(is_stretched(operand) ? padded_.at(operand) : repeated(operand));
    }
    add(equation.results[0], bind_all(*equation.primitive, equation.attributes, operands).front());
    return true;
  }

  /// Null unless the value has been stretched.
  const Tensor* find(ValueId exact) const {
    const auto found = padded_.find(exact);
    return found != padded_.end() ? &found->second : nullptr;
  }

 private:
  static Form form(ValueId value) { return form_of(Trace::current()->variable(value)); }

  /// One element beside every value. Its gradient is a sum over the entries alone: the padding adds
  /// -0, which changes no bit, in place of what may be 0 times an infinite slope. If the first
  /// value is padding it adds +0, which is the sum of no entries.
  Tensor repeated(ValueId element) {
    Tensor all = broadcast_to(Trace::current()->variable(element), {*form_of(pattern_).capacity});
    if (!is_floating(all.dtype())) return all;
    if (!mask_) mask_ = entry_mask(pattern_);
    const Tensor sign = cast(where(iota(all.shape()[0]) == 0, 1, scalar(-1)), all.dtype());
    return differentiated_as(all, sign * where(*mask_, sign * all, 0));
  }

  Tensor pattern_;
  Shape exact_;
  std::map<ValueId, Tensor> padded_;
  std::optional<Tensor> mask_;
};

void check_like_values(std::string_view operation, std::span<const Tensor> results,
                       const Shape& shape) {
  for (const Tensor& result : results) {
    if (form_of(result).shape == shape) continue;
    fail("{}: a sparse matrix has values of the shape {}, but the function gave {}", operation,
         shape, form_of(result).shape);
  }
}

}  // namespace

Tensor resized_values(const Tensor& values, std::int64_t length) {
  const std::int64_t found = values.shape()[0];
  if (found > length) return slice(values, 0, 0, length);
  if (found < length) return pad(values, {{0, length - found}});
  if (!is_traced(values) || form_of(values).is_sharded()) return values;
  return bind(kReshape, ToShape{{length}}, {values});
}

Tensor with_zero_padding(const Tensor& pattern, const Tensor& values) {
  return may_be_padded(pattern) ? where(entry_mask(pattern), values, 0) : values;
}

std::vector<Tensor> on_entries(std::string_view operation, const Tensor& pattern,
                               std::vector<Tensor> values,
                               FunctionRef<std::vector<Tensor>(std::span<const Tensor>)> function) {
  const std::int64_t capacity = *form_of(pattern).capacity;
  for (Tensor& each : values) each = resized_values(each, capacity);
  const std::int64_t entries = pattern_of(example_of(pattern))->entries();
  if (!may_be_padded(pattern)) {
    std::vector<Tensor> results = function(values);
    check_like_values(operation, results, {entries});
    for (Tensor& result : results) result = resized_values(result, capacity);
    return results;
  }

  // The function is recorded in the open trace, where it may also leave values of its own. If the
  // padded work takes its place, pruning drops it.
  Trace& trace = *Trace::current();
  Stretcher stretcher(pattern);
  std::vector<ValueId> given;
  for (const Tensor& each : values) {
    given.push_back(trace.value_of(slice(each, 0, 0, entries)));
    stretcher.add(given.back(), each);
  }
  const std::size_t first = trace.equations().size();
  const std::shared_ptr<TracedPattern>& traced = variable_of(pattern)->pattern;
  std::vector<Tensor> results;
  std::vector<ValueId> made;
  {
    const PatternWatch watch(traced);
    results = function(map_to_vector(given, [&](ValueId value) { return trace.variable(value); }));
    for (const Tensor& result : results) made.push_back(trace.value_of(result));
  }
  check_like_values(operation, results, {entries});

  const std::span recorded = trace.equations().subspan(first);
  const std::vector<Equation> work(recorded.begin(), recorded.end());
  const auto stretches = [&](const Equation& equation) { return stretcher.stretch(equation); };
  const auto is_stretched = [&](ValueId value) { return stretcher.find(value) != nullptr; };
  traced->is_counted = traced->is_counted || !std::ranges::all_of(work, stretches) ||
                       !std::ranges::all_of(made, is_stretched);
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] =
        resized_values(traced->is_counted ? results[i] : *stretcher.find(made[i]), capacity);
  return results;
}

}  // namespace topos::detail
