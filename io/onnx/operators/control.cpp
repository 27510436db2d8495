// If, Loop and Scan. Each becomes one construct, unless it can or must be decided during the trace.

#include "topos/control.hpp"

#include <algorithm>

#include "core/tensor/state.hpp"
#include "io/onnx/operators/support.hpp"
#include "io/tracing/on_host.hpp"
#include "topos/indexing.hpp"
#include "topos/transforms.hpp"

namespace topos::io::onnx {

namespace {

using List = std::vector<Tensor>;
using ValueList = std::vector<Value>;

/// No loop will get there.
constexpr std::int64_t kUnbounded = detail::kLongestAxis;

List as_tensors(std::span<const Value> values) {
  return map_to_vector(values, [](const Value& value) {
    if (std::holds_alternative<Sequence>(value))
      fail("a sequence that depends on values at run time is not supported");
    return as_tensor(value);
  });
}

/// Known tensors give a known one, which a shape may then depend on.
Tensor keeping_known(const List& operands, detail::FunctionRef<Tensor()> work) {
  if (std::ranges::any_of(operands, detail::is_traced)) return work();
  return compute_on_host([&] { return List{work()}; }).front();
}

Tensor with_axis_at(const Tensor& x, int from, int to) {
  if (from == to) return x;
  return keeping_known({x}, [&] { return detail::move_axis(x, from, to); });
}

bool is_true(const Tensor& known) { return read_integer(known) != 0; }

Tensor as_condition(const Tensor& x) {
  if (x.dtype() != DType::boolean) fail("expected a condition of bool, found {}", x.dtype());
  return keeping_known({x}, [&] { return as_scalar(x); });
}

/// What the steps of an unrolled loop carry and stack.
class Unrolled {
 public:
  Unrolled(ValueList carries, std::size_t stacks) : carries_(std::move(carries)), rows_(stacks) {}

  const ValueList& carries() const { return carries_; }

  void take(std::span<const Value> outputs) {
    std::ranges::copy(outputs.first(carries_.size()), carries_.begin());
    for (std::size_t i = 0; i < rows_.size(); ++i)
      rows_[i].push_back(as_tensor(outputs[carries_.size() + i]));
  }

  ValueList results() && {
    for (const List& rows : rows_) {
      if (rows.empty()) fail("stacking no steps of an unrolled loop is not supported");
      carries_.emplace_back(keeping_known(rows, [&] { return stack(rows); }));
    }
    return std::move(carries_);
  }

 private:
  ValueList carries_;
  std::vector<List> rows_;
};

std::pair<List, List> split_outputs(std::span<const Value> outputs, std::size_t carries) {
  return {as_tensors(outputs.first(carries)), as_tensors(outputs.subspan(carries))};
}

ValueList joined_values(const std::pair<List, List>& lists) {
  ValueList values(lists.first.begin(), lists.first.end());
  values.insert(values.end(), lists.second.begin(), lists.second.end());
  return values;
}

Results lower_if(Call& call) {
  const Tensor condition = as_condition(call.input(0));
  const auto yes = call.required<GraphRef>("then_branch");
  const auto no = call.required<GraphRef>("else_branch");
  if (!detail::is_traced(condition))
    return Results::of(call.run(is_true(condition) ? *yes : *no, {}));
  return cond(
      condition, [&] { return as_tensors(call.run(*yes, {})); },
      [&] { return as_tensors(call.run(*no, {})); });
}

class LoopLowering {
 public:
  explicit LoopLowering(Call& call)
      : call_(call), body_(call.required<GraphRef>("body")), most_(call.optional_input(0)) {
    if (most_) {
      if (most_->dtype() != DType::i64)
        fail("expected a trip count of i64, found {}", most_->dtype());
      check_count("element", most_->shape().elements(), 1);
    }
    if (const std::optional<Tensor> given = call.optional_input(1))
      condition_ = as_condition(*given);
    for (std::size_t i = 2; i < call.input_count(); ++i) first_.push_back(call.value(i));
    if (body_->outputs.size() <= first_.size())
      fail("expected a body with {} outputs or more, found {}", first_.size() + 1,
           body_->outputs.size());
    stacks_ = body_->outputs.size() - first_.size() - 1;
  }

  ValueList lower() const {
    const auto is_sequence = [](const Value& v) { return std::holds_alternative<Sequence>(v); };
    if (call_.unrolls() || std::ranges::any_of(first_, is_sequence)) return unrolled();
    const List first = as_tensors(first_);
    bool keeps_forms = true;
    bool goes_on = true;
    const auto try_step = [&](const List& carries, const Tensor& number) {
      const auto [condition, outputs] = step({carries.begin(), carries.end()}, number);
      goes_on = !detail::is_traced(condition) && is_true(condition);
      for (std::size_t i = 0; i < carries.size(); ++i) {
        keeps_forms &=
            !is_sequence(outputs[i]) && as_tensor(outputs[i]).shape() == carries[i].shape();
      }
      return List{};
    };
    eval_shape(try_step, first, scalar(std::int64_t{0}));
    if (!keeps_forms) return unrolled();
    if (goes_on && most_ && starts_known()) return counted(first);
    if (stacks_ > 0) fail("stacking the steps of a loop that may end early is not supported");
    return guarded(first);
  }

 private:
  bool starts_known() const {
    return !(most_ && detail::is_traced(*most_)) && !(condition_ && detail::is_traced(*condition_));
  }

  /// If the start is known.
  std::int64_t most_steps() const {
    if (condition_ && !is_true(*condition_)) return 0;
    return most_ ? std::clamp<std::int64_t>(read_integer(*most_), 0, kUnbounded) : kUnbounded;
  }

  /// Whether to go on, and the body's other outputs. A loop that is given no condition has none.
  std::pair<Tensor, ValueList> step(ValueList inputs, const Tensor& number) const {
    inputs.insert(inputs.begin(), {number, scalar(true)});
    const ValueList outputs = call_.run(*body_, std::move(inputs));
    return {condition_ ? as_condition(as_tensor(outputs[0])) : scalar(true),
            {outputs.begin() + 1, outputs.end()}};
  }

  ValueList unrolled() const {
    constexpr const char* kRefusal =
        "a loop whose shapes or sequences change is not supported if it ends by values at run time";
    if (!starts_known()) fail("{}", kRefusal);
    Unrolled state(first_, stacks_);
    for (std::int64_t number = 0, most = most_steps(); number < most; ++number) {
      const auto [condition, outputs] = step(state.carries(), scalar(number));
      state.take(outputs);
      if (detail::is_traced(condition)) fail("{}", kRefusal);
      if (!is_true(condition)) break;
    }
    return std::move(state).results();
  }

  ValueList counted(const List& first) const {
    const auto each = [&](const List& carries, const Tensor& number) {
      return split_outputs(step({carries.begin(), carries.end()}, number).second, carries.size());
    };
    return joined_values(scan(each, first, iota(most_steps())));
  }

  struct State {
    Tensor number, goes_on;
    List carries;
    TOPOS_FIELDS(number, goes_on, carries)
  };

  ValueList guarded(const List& first) const {
    const Tensor most = most_ ? as_scalar(*most_) : scalar(kUnbounded);
    const std::int64_t bound = most_ && is_known_number(*most_) ? read_integer(*most_) : kUnbounded;
    const auto ends = [&](const State& state) { return (state.number >= most) | ~state.goes_on; };
    const auto each = [&](const State& state) {
      const auto [condition, outputs] =
          step({state.carries.begin(), state.carries.end()}, state.number);
      return State{state.number + 1, condition, as_tensors(outputs)};
    };
    const State last =
        iterate(std::clamp<std::int64_t>(bound, 0, kUnbounded), ends, each,
                State{scalar(std::int64_t{0}), condition_.value_or(scalar(true)), first});
    return {last.carries.begin(), last.carries.end()};
  }

  Call& call_;
  GraphRef body_;
  std::optional<Tensor> most_, condition_;
  ValueList first_;
  std::size_t stacks_;
};

/// A list with an item for each scanned input or output, of zeros by default.
Integers for_each_scanned(Call& call, std::string_view name, std::size_t count) {
  Integers list = call.attribute<Integers>(name).value_or(Integers(count));
  check_count(name, list.size(), count);
  return list;
}

Tensor in_direction(const Tensor& rows, std::int64_t direction) {
  if (direction != 0 && direction != 1) fail("expected a direction of 0 or 1, found {}", direction);
  return direction == 0 ? rows : keeping_known({rows}, [&] { return flip(rows, 0); });
}

Results lower_scan(Call& call) {
  const auto body = call.required<GraphRef>("body");
  const List inputs = call.inputs();
  const auto scanned = call.required<std::int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    fail("expected num_scan_inputs from 1 to {}, found {}", inputs.size(), scanned);
  const List first(inputs.begin(), inputs.end() - scanned);
  if (body->outputs.size() < first.size())
    fail("expected a body with {} outputs or more, found {}", first.size(), body->outputs.size());
  const std::size_t stacks = body->outputs.size() - first.size();

  List xs(inputs.end() - scanned, inputs.end());
  const Integers input_axes = for_each_scanned(call, "scan_input_axes", xs.size());
  const Integers input_directions = for_each_scanned(call, "scan_input_directions", xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    xs[i] = in_direction(with_axis_at(xs[i], to_axis(input_axes[i], xs[i].rank()), 0),
                         input_directions[i]);
    if (xs[i].shape()[0] != xs[0].shape()[0])
      fail("the scanned inputs have {} and {} rows", xs[0].shape()[0], xs[i].shape()[0]);
  }

  ValueList results;
  if (call.unrolls()) {
    Unrolled state({first.begin(), first.end()}, stacks);
    for (std::int64_t row = 0; row < xs[0].shape()[0]; ++row) {
      ValueList given = state.carries();
      for (const Tensor& x : xs) {
        given.emplace_back(keeping_known({x}, [&] {
          return reshape(slice(x, 0, row, row + 1), lengths_between(x, 1, x.rank()));
        }));
      }
      state.take(call.run(*body, std::move(given)));
    }
    results = std::move(state).results();
  } else {
    const auto each = [&](const List& carries, const List& rows) {
      return split_outputs(call.run(*body, joined_values({carries, rows})), carries.size());
    };
    results = joined_values(scan(each, first, xs));
  }

  const Integers output_axes = for_each_scanned(call, "scan_output_axes", stacks);
  const Integers output_directions = for_each_scanned(call, "scan_output_directions", stacks);
  for (std::size_t i = 0; i < stacks; ++i) {
    const Tensor rows = in_direction(as_tensor(results[first.size() + i]), output_directions[i]);
    results[first.size() + i] = with_axis_at(rows, 0, to_axis(output_axes[i], rows.rank()));
  }
  return Results::of(std::move(results));
}

}  // namespace

Operators control_operators() {
  return {
      {"If",
       1,
       lower_if,
       {takes::graph("then_branch").required(), takes::graph("else_branch").required()}},
      {"Loop",
       1,
       [](Call& call) { return Results::of(LoopLowering(call).lower()); },
       {takes::graph("body").required()}},
      {"Scan",
       9,
       lower_scan,
       {takes::graph("body").required(), takes::integer("num_scan_inputs").required(),
        takes::integers("scan_input_axes"), takes::integers("scan_input_directions"),
        takes::integers("scan_output_axes"), takes::integers("scan_output_directions")}},
  };
}

}  // namespace topos::io::onnx
