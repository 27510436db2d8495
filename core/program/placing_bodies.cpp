// The placement rule of the constructs. A body keeps its equations, and its values are placed anew
// from the operands. A carry's sharding is a fixed point, as are its tangent and its batch axis.

#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/program/placing.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

ProgramRef placed_body(Program body, std::span<const Form> parameters) {
  for (std::size_t i = 0; i < body.parameters.size(); ++i)
    body.forms[body.parameters[i]].placement = parameters[i].placement;
  for (Equation& equation : body.equations) {
    const std::vector<Form> operands = items_of(body.forms, equation.operands);
    const std::vector<Form> results =
        bodies_of(equation.attributes).empty()
            ? placed_results(*equation.primitive, equation.attributes, operands)
            : place_bodies(*equation.primitive, equation.attributes, operands);
    for (std::size_t i = 0; i < results.size(); ++i)
      body.forms[equation.results[i]].placement = results[i].placement;
  }
  return std::make_shared<const Program>(std::move(body));
}

/// Shards `known` as `found` is too. Throws InputError, about `what`, if they clash.
void join_into(Form& known, const Form& found, const std::string& what, std::string_view when) {
  if (!found.placement) return;
  const std::optional<Placement> both =
      known.placement ? joined(*known.placement, *found.placement, known.shape) : found.placement;
  if (!both) {
    fail("{} ({}) lies on {}, but {} on {}; move it with .to({})", what, found, *found.placement,
         when, *known.placement, placement_code(*known.placement));
  }
  known.placement = both;
}

Form row_of(std::string_view operation, const Form& rows) {
  const Form row = without_axis(rows, 0);
  if (!rows.is_sharded()) return row;
  for (const ShardedAxis& sharded : Sharding::of(rows).sharded_axes) {
    if (sharded.axis != 0 || sharded.is_lopsided()) continue;
    const Placement mended = *with_first_axis(row, rows.shape[0]).placement;
    fail("{}: xs ({}) lies on {}, but each step needs its row on {}; move it with .to({})",
         operation, rows, *rows.placement, *row.placement, placement_code(mended));
  }
  return row;
}

std::vector<Form> place_scan(std::string_view operation, Scan& scan,
                             std::span<const Form> operands) {
  std::vector<Form> parameters(operands.begin(),
                               operands.begin() + std::ssize(scan.body->parameters));
  for (Form& row : std::span(parameters).last(scan.sliced)) row = row_of(operation, row);
  const std::span<Form> carries = std::span(parameters).subspan(scan.captured, scan.carries);
  while (true) {
    const std::vector<Form> before = parameters;
    scan.body = placed_body(*scan.body, parameters);
    for (std::size_t i = 0; i < carries.size(); ++i) {
      join_into(carries[i], scan.body->forms[scan.body->outputs[i]],
                fmt::format("{}: the step's carry", operation), "it came in");
    }
    if (before == parameters) break;
  }
  std::vector<Form> results(carries.begin(), carries.end());
  for (const ValueId row : std::span(scan.body->outputs).subspan(scan.carries))
    results.push_back(with_first_axis(scan.body->forms[row], scan.trip.length));
  return results;
}

/// Each of `bodies` takes the first operands, and gives the results.
std::vector<Form> place_alternatives(std::string_view operation, std::span<ProgramRef> bodies,
                                     std::span<const Form> operands) {
  std::vector<Form> results;
  for (ProgramRef& body : bodies) {
    body = placed_body(*body, operands);
    for (std::size_t i = 0; i < body->outputs.size(); ++i) {
      const Form& found = body->forms[body->outputs[i]];
      if (i == results.size()) results.push_back(found);
      join_into(results[i], found, fmt::format("{}: a branch's result", operation),
                "an earlier branch's lies");
    }
  }
  return results;
}

}  // namespace

std::vector<Form> place_bodies(const Primitive& primitive, Attributes& attributes,
                               std::span<const Form> operands) {
  const std::optional<DeviceSet> devices = common_devices(primitive.name, operands);
  std::vector<Form> results;
  if (auto* scan = std::get_if<Scan>(&attributes)) {
    results = place_scan(primitive.name, *scan, operands);
  } else if (primitive.construct == nullptr || !primitive.construct->if_planned.empty()) {
    results = primitive.forms({primitive, attributes, operands});
  } else {
    // The later bodies of a call are rules, which are placed when a derivation records them.
    const std::span<ProgramRef> bodies = bodies_of(attributes);
    results = place_alternatives(
        primitive.name, primitive.family == Family::branch ? bodies : bodies.first(1), operands);
  }
  for (Form& form : results) {
    if (!form.placement && devices) form.placement = Placement::replicated(*devices);
  }
  return results;
}

}  // namespace topos::detail
