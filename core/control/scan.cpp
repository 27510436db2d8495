// Records scans. Their rules are in scan_rules.cpp.

#include "core/control/scan.hpp"

#include <algorithm>

#include "topos/control.hpp"

namespace topos::detail {
namespace {

std::vector<Form> stacked_forms(const Program& body, std::size_t carries, std::int64_t length) {
  std::vector<Form> forms = output_forms(body);
  for (Form& form : std::span(forms).subspan(carries)) form = with_first_axis(form, length);
  return forms;
}

std::vector<Form> scan_forms(const Application& at) {
  const Scan& scan = at.attribute<Scan>();
  return stacked_forms(*scan.body, scan.carries, scan.trip.length);
}

constexpr Takes kTakesScan{kAnyArity, kAnyDType, kKind<Scan>};

void check_loop(const Application& at) {
  const auto& [body, trip, captured, carries, sliced] = at.attribute<Scan>();
  expect(trip.length >= 1, "a length of 1 or more");
  const bool is_counted = trip.extent == Extent::counted;
  expect(at.x.size() == captured + carries + sliced + (is_counted ? 1 : 0),
         "an operand for each captured, carried and sliced value, and for any count");
  expect(!is_counted || same_type(at.x.back(), {DType::i64, {}}), "a count that is an i64 scalar");
  std::vector<Form> takes = chain<Form>(at.x.first(captured + carries + sliced));
  expect_dense(tail(takes, captured));
  for (Form& row : std::span(takes).last(sliced)) {
    expect(row.shape.rank() > 0 && row.shape[0] == trip.length, "a row to slice for each step");
    row.shape = with_axis(row.shape, 0, {});
  }
  const std::vector<Form> gives = output_forms(*body);
  expect_dense(gives);
  expect_signature(
      body, takes,
      chain<Form>(part(takes, captured, carries), tail(gives, std::min(carries, gives.size()))));
}

void check_scan(const Application& at) {
  check_loop(at);
  expect(at.attribute<Scan>().trip.extent != Extent::guarded, "all rows or a count");
}

void check_iterate(const Application& at) {
  check_loop(at);
  const auto& scan = at.attribute<Scan>();
  expect(scan.trip.extent == Extent::guarded && !scan.trip.reversed, "a guarded, forward loop");
  expect(scan.carries > 0 && same_type(at.x[scan.captured], {DType::boolean, {}}),
         "a first carry that is a bool scalar");
}

/// [steps, rows, ...] as [steps * rows, ...], in the order of the steps.
Tensor rows_in_turn(const Tensor& stacked, bool reversed) {
  const Shape& shape = stacked.shape();
  return reshape(reversed ? flip(stacked, 0) : stacked,
                 with_axis(with_axis(shape, 0, {}), 0, {shape[0] * shape[1]}));
}

/// A `max` that only means "no limit" cannot be the length of a stack.
void check_stacks_fit(const std::vector<Form>& rows, std::int64_t max) {
  constexpr std::int64_t kMostBytes = std::int64_t{1} << 40;
  for (const Form& row : rows) {
    if (max <= kMostBytes / std::max<std::int64_t>(row.bytes(), 1)) continue;
    fail(
        "iterate: max is {}, but reverse mode and probes set aside a row ({}) for each step; "
        "lower max, or differentiate the result with root",
        max, row);
  }
}

/// The common length of axis 0 in the leaves of `xs`.
std::int64_t number_of_rows(const TreeForms& xs) {
  if (xs.forms.empty()) fail("scan: xs has no leaf; for n steps, pass iota(n)");
  for (std::size_t i = 0; i < xs.forms.size(); ++i) {
    if (xs.forms[i].shape.rank() == 0)
      fail("scan: xs{} is {}, which has no axis 0", xs.paths[i], xs.forms[i]);
    if (xs.forms[i].shape[0] != xs.forms[0].shape[0]) {
      fail("scan: xs{} has {} rows, but xs{} has {}", xs.paths[i], xs.forms[i].shape[0],
           xs.paths[0], xs.forms[0].shape[0]);
    }
  }
  return xs.forms[0].shape[0];
}

}  // namespace

constexpr Primitive kScan =
    construct("scan", Family::scan, kTakesScan, check_scan, kScanRules, scan_forms);
constexpr Primitive kIterate =
    construct("iterate", Family::scan, kTakesScan, check_iterate, kScanRules, scan_forms);

ClosedProgram trace_step(TensorSpan init, TensorSpan xs, StepFunction step) {
  std::vector<Form> forms = forms_of(chain(init, xs));
  for (Form& row : std::span(forms).subspan(init.size())) row = without_axis(row, 0);
  return trace_program(forms, step);
}

Tensors bind_scan(const Visits& visits, const ClosedProgram& step, TensorSpan init, TensorSpan xs) {
  Program body = *step.program;
  if (visits.trip.length == 0) {
    Tensors results = chain(init);
    for (const Form& form : tail(stacked_forms(body, init.size(), 0), init.size())) {
      const Tensor empty = zeros(form.shape, form.dtype);
      results.push_back(form.placement ? empty.to(*form.placement) : empty);
    }
    return results;
  }

  const bool guarded = visits.trip.extent == Extent::guarded;
  if (guarded) check_stacks_fit(tail(output_forms(body), init.size()), visits.trip.length);

  // A carry that the step only hands on is captured instead, so that it is never copied or stacked.
  Flags fixed(body.outputs.size());
  for (std::size_t i = guarded ? 1 : 0; i < init.size(); ++i)
    fixed[i] = body.outputs[i] == arguments_of(body)[i];
  const Flags changes = map_to_vector(fixed, std::logical_not());
  body.outputs = flagged<ValueId>(body.outputs, changes);

  const Flags read = parameters_read(body);
  const Tensors given = chain(step.constants, init, xs);
  const std::vector<ValueId> parameters = std::exchange(body.parameters, {});
  const std::size_t first_carry = std::exchange(body.constants, 0);
  const std::size_t first_row = first_carry + init.size();
  Tensors operands;
  const auto take_those = [&](std::size_t first, std::size_t end, auto wanted) {
    const std::size_t before = operands.size();
    for (std::size_t i = first; i < end; ++i) {
      if (!wanted(i)) continue;
      operands.push_back(given[i]);
      body.parameters.push_back(parameters[i]);
    }
    return operands.size() - before;
  };
  const auto is_carried = [&](std::size_t i) {
    return i >= first_carry && changes[i - first_carry];
  };
  Scan scan{.trip = visits.trip};
  scan.captured =
      take_those(0, first_row, [&](std::size_t i) { return read[i] && !is_carried(i); });
  scan.carries = take_those(first_carry, first_row, is_carried);
  scan.sliced = take_those(first_row, given.size(), [&](std::size_t i) { return read[i]; });
  scan.body = made_by("bind_scan", std::move(body));
  if (visits.count) operands.push_back(*visits.count);
  return interleaved(bind_all(guarded ? kIterate : kScan, std::move(scan), operands),
                     flagged(init, part(fixed, 0, init.size())), fixed);
}

Tensors bind_reporting_scan(const Visits& visits, const ClosedProgram& step, TensorSpan init,
                            TensorSpan xs) {
  if (!has_reports(*step.program)) return bind_scan(visits, step, init, xs);
  const Hoisted hoisted = hoist_reports(step);

  // Each total is one more carry, and each emission two more stacks.
  std::vector<Recipient> totals;
  Tensors carries = chain(init);
  for (const Equation& report : hoisted.reports) {
    const auto& to = std::get<Recipient>(report.attributes);
    if (report.primitive != &kAddToTotal || std::ranges::count(totals, to) > 0) continue;
    totals.push_back(to);
    carries.push_back(additive_identity(hoisted.closed.program->forms[report.operands[0]]));
  }
  const Tensors all = record_scan(visits, carries, xs, [&](const Tensors& x) {
    Tensors sums = part(x, init.size(), totals.size());
    Tensors emitted;
    Tensors own = evaluate(hoisted.closed, chain(part(x, 0, init.size()), tail(x, carries.size())));
    for (const auto& [primitive, to, operands] : hoisted.take_reports(own)) {
      if (primitive == &kEmit) {
        emitted = chain(emitted, operands);
      } else {
        Tensor& sum = sums[std::ranges::find(totals, to) - totals.begin()];
        sum = sum + operands[0];
      }
    }
    return chain(part(own, 0, init.size()), sums, tail(own, init.size()), emitted);
  });

  for (std::size_t i = 0; i < totals.size(); ++i)
    bind_all(kAddToTotal, totals[i], {&all[init.size() + i], 1});
  std::size_t next = hoisted.results + totals.size();
  for (const Equation& report : hoisted.reports) {
    if (report.primitive != &kEmit) continue;
    bind_all(kEmit, report.attributes,
             Tensors{rows_in_turn(all[next], visits.trip.reversed),
                     rows_in_turn(all[next + 1], visits.trip.reversed)});
    next += 2;
  }
  return chain(part(all, 0, init.size()), part(all, carries.size(), hoisted.results - init.size()));
}

Returned scan_call(const Call& step, std::size_t carries, const ScanOptions& options) {
  TreeForms arguments = argument_tree(step);
  const TreeForms init = arguments.item(0);
  init.check_dense("scan", "init");
  arguments.item(1).check_dense("scan", "xs");
  const std::int64_t length = number_of_rows(arguments.item(1));
  for (Form& row : std::span(arguments.forms).subspan(carries)) row = without_axis(row, 0);

  const UserBody body(step, arguments.forms);
  init.check("scan", body.results.item(0), "the step's carry", "init");
  body.results.item(1).check_dense("scan", "the step's y");
  const auto loop = [&] {
    Visits visits{{length, options.count ? Extent::counted : Extent::all, options.reverse}};
    if (options.count) visits.count = checked_scalar("scan", "the count", *options.count, length);
    const TensorSpan leaves = step.arguments.tensors;
    return bind_reporting_scan(visits, body.closed, leaves.first(carries), leaves.subspan(carries));
  };
  return {as_one_operation_of_many(loop), body.returned.skeleton};
}

}  // namespace topos::detail
