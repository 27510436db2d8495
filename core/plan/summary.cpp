#include <algorithm>
#include <iterator>
#include <ostream>

#include "core/plan/listing.hpp"
#include "core/plan/plan.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/function_ref.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos {
namespace detail {
namespace {

std::string size_text(std::size_t bytes) {
  if (bytes < 10'000) return fmt::format("{} B", bytes);
  if (bytes < 10'000'000) return fmt::format("{:.1f} kB", static_cast<double>(bytes) / 1e3);
  return fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
}

std::string product_title(const MatmulStep& s) {
  return fmt::format("matmul of {} x [{}, {}] x [{}, {}]", s.batch, s.rows, s.depth, s.depth,
                     s.columns);
}

std::string scan_title(const Trip& trip) {
  if (trip.extent == Extent::guarded) return fmt::format("iterate up to {} steps", trip.length);
  return fmt::format("scan {}{} rows{}", trip.extent == Extent::counted ? "up to " : "",
                     trip.length, trip.reversed ? " in reverse" : "");
}

std::string title(const Plan& plan, const Step& step) {
  return std::visit(
      Overloaded{
          [](const MapStep&) { return std::string("map"); },
          [](const ConcatenateStep& s) {
            return fmt::format("concatenate {} pieces", s.pieces.size());
          },
          [](const PadStep&) { return std::string("pad"); },
          [](const RunningSumStep& s) {
            return fmt::format("running sum of {} elements", s.length);
          },
          [](const SortStep& s) { return fmt::format("sort rows of {}", s.length); },
          [](const ScatterStep& s) { return fmt::format("scatter {} updates", s.count); },
          [](const RequireStep& s) {
            if (s.message.of_sources) return std::string("check a circuit's sources");
            return s.indices ? "check the indices of " + s.message.operation
                             : fmt::format("require {:?}", s.message.text);
          },
          [](const ReduceStep& s) {
            return fmt::format("reduce by {} over {} elements", s.combine->name, s.length);
          },
          [](const MomentsStep& s) { return fmt::format("moments of {} elements", s.length); },
          [](const MatmulStep& s) { return product_title(s); },
          [](const FoldStep& s) {
            const auto* product = std::get_if<MatmulStep>(&s.terms);
            return product != nullptr ? "fold a " + product_title(*product) : "fold";
          },
          [&](const SparseStep& s) {
            return fmt::format("sparse product of {}{} with {} records", plan.form(s.pattern),
                               s.is_transposed ? ", transposed," : "", s.records);
          },
          [&](const SampledStep& s) {
            return fmt::format("product of depth {} sampled at {}", s.depth, plan.form(s.pattern));
          },
          [](const CircuitStep& s) { return "circuit of " + s.title; },
          [](const ControlStep& s) {
            const auto* loop = std::get_if<Looping>(&s.flow);
            return loop != nullptr ? scan_title(loop->trip)
                                   : fmt::format("take one of {} branches", s.bodies.size());
          },
          [](const LaneLoopStep& s) {
            return fmt::format("{} in one kernel of {} lanes", scan_title(s.trip), s.columns);
          },
          [&](const PatternStep auto& s) { return s.title(*plan.program); },
      },
      step.work);
}

std::string fused(const Step& step) { return fmt::format("{}", fmt::join(step.patterns, ", ")); }

/// The elementwise primitives inside a step, such as "add x30, maximum".
std::string absorbed(const Step& step) {
  std::vector<std::pair<std::string_view, int>> counts;
  for (const Expression* expression : expressions(step)) {
    for (const Expression::Node& node : expression->nodes) {
      if (node.primitive == nullptr) continue;
      auto known = std::ranges::find(counts, node.primitive->name, [](auto& c) { return c.first; });
      if (known == counts.end()) known = counts.insert(known, {node.primitive->name, 0});
      ++known->second;
    }
  }
  std::vector<std::string> names;
  names.reserve(counts.size());
  for (const auto& [name, count] : counts) {
    names.push_back(count == 1 ? std::string(name) : fmt::format("{} x{}", name, count));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

/// Text inside a quoted Graphviz label.
std::string dot_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c == '&' ? "&amp;" : std::string(1, c);
  }
  return escaped;
}

bool is_constant(const Plan& plan, ValueId value) {
  return plan.locations[value].kind == Location::Kind::constant;
}

std::string step_text(const Plan& plan, const Step& step, std::string_view remark) {
  std::string text = title(plan, step) + '\n';
  const auto line = [&](std::string_view label, std::string_view content) {
    if (!content.empty()) text += fmt::format("      {:<9}{}\n", label, content);
  };
  std::vector<ValueId> read = reads(step);
  const std::size_t constants =
      std::erase_if(read, [&](ValueId v) { return is_constant(plan, v); });
  std::vector<std::string> sources = map_to_vector(read, value_name);
  if (constants > 0)
    sources.push_back(fmt::format("{} constant{}", constants, constants == 1 ? "" : "s"));
  line("reads", fmt::format("{}", fmt::join(sources, ", ")));
  for (const ValueId result : step.results) {
    const Location& place = plan.locations[result];
    line("gives", fmt::format("{}: {}, {} {}", value_name(result), plan.form(result),
                              place.kind == Location::Kind::output ? "output" : "in the arena at",
                              place.index));
  }
  line("fuses", fused(step));
  line("absorbs", absorbed(step));
  if (const auto* control = std::get_if<ControlStep>(&step.work)) {
    line("holds", size_text(control->workspace_bytes) + " of the arena");
  } else {
    line("moves", size_text(cost_of(plan, step).bytes));
  }
  line("runs as", remark);
  return text;
}

std::string indented(std::string_view text) {
  std::string lines;
  for (const char c : text) {
    if (lines.empty() || lines.back() == '\n') lines += "      ";
    lines += c;
  }
  return lines;
}

/// Each step is followed by those of its bodies, which number their own values. `remarks` loses
/// those that are used.
std::string steps_text(const Plan& plan, std::span<const std::string>& remarks) {
  std::string text;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const auto* control = std::get_if<ControlStep>(&plan.steps[i].work);
    std::string bodies;
    for (std::size_t body = 0; control != nullptr && body < control->bodies.size(); ++body) {
      const Plan& inner = *control->bodies[body].plan;
      const bool is_loop = std::holds_alternative<Looping>(control->flow);
      bodies += is_loop ? "each step:\n" : fmt::format("branch {}:\n", body);
      bodies += steps_text(inner, remarks);
      for (const std::string& note : inner.notes) bodies += fmt::format("  not fused: {}\n", note);
    }
    text += fmt::format("  {:<4}{}{}", i + 1, step_text(plan, plan.steps[i], remarks.front()),
                        indented(bodies));
    remarks = remarks.subspan(1);
  }
  return text;
}

/// `remarks` loses those that are used.
void add_steps(const Plan& plan, const std::string& prefix, std::span<const std::string>& remarks,
               std::vector<ListedStep>& listed) {
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const auto* control = std::get_if<ControlStep>(&step.work);
    const std::string number = fmt::format("{}{}", prefix, i + 1);
    std::vector contents{fused(step), absorbed(step)};
    std::erase(contents, "");
    const std::size_t own = listed.size();
    listed.push_back({.step = &step,
                      .number = number,
                      .title = title(plan, step),
                      .contents = fmt::format("{}", fmt::join(contents, "; ")),
                      .cost = cost_of(plan, step),
                      .has_bodies = control != nullptr,
                      .is_in_a_body = !prefix.empty()});
    for (std::size_t body = 0; control != nullptr && body < control->bodies.size(); ++body) {
      const bool is_loop = std::holds_alternative<Looping>(control->flow);
      add_steps(*control->bodies[body].plan,
                is_loop ? number + '.' : fmt::format("{}[{}].", number, body), remarks, listed);
    }
    listed[own].remark = remarks.front();
    remarks = remarks.subspan(1);
  }
}

std::string dot_text(const Plan& plan) {
  std::string dot = "digraph plan {\n  node [shape=box];\n";
  const auto out = std::back_inserter(dot);
  const Program& program = *plan.program;
  for (std::size_t i = program.constants; i < program.parameters.size(); ++i) {
    fmt::format_to(out, "  {} [shape=ellipse, label=\"argument {}\\n{}\"];\n",
                   value_name(program.parameters[i]), i - program.constants,
                   plan.form(program.parameters[i]));
  }
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const bool is_value = step.results.size() == 1;
    const std::string name = is_value ? value_name(step.results[0]) : fmt::format("step{}", i);
    fmt::format_to(out, "  {} [label=\"{}\\n{}\\n{}\"];\n", name, dot_escaped(title(plan, step)),
                   absorbed(step), is_value ? to_string(plan.form(step.results[0])) : "");
    for (const ValueId value : reads(step)) {
      if (!is_constant(plan, value)) fmt::format_to(out, "  {} -> {};\n", value_name(value), name);
    }
    if (is_value) continue;
    for (const ValueId value : step.results) {
      fmt::format_to(out, "  {0} [shape=ellipse, label=\"{1}\"];\n  {2} -> {0};\n",
                     value_name(value), plan.form(value), name);
    }
  }
  return dot + "}\n";
}

}  // namespace

std::vector<ListedStep> list_steps(const Plan& plan, const std::vector<std::string>& remarks) {
  std::span<const std::string> unused = remarks;
  std::vector<ListedStep> listed;
  add_steps(plan, "", unused, listed);
  return listed;
}

PlanSummary summarise(const Plan& plan, DeviceId device, const std::vector<std::string>& remarks) {
  const Program& program = *plan.program;
  std::string text = fmt::format("plan for {}\n", device);
  const auto out = std::back_inserter(text);
  std::size_t constant_bytes = 0;
  std::size_t boundary_bytes = 0;
  for (const ValueId parameter : program.parameters) {
    const Form& form = plan.form(parameter);
    (is_constant(plan, parameter) ? constant_bytes : boundary_bytes) += stored_bytes(form);
    if (!is_constant(plan, parameter))
      fmt::format_to(out, "  argument {}: {}\n", value_name(parameter), form);
  }
  for (const ValueId output : program.outputs) boundary_bytes += plan.form(output).bytes();
  std::span<const std::string> unused = remarks;
  text += steps_text(plan, unused);
  fmt::format_to(
      out, "peak memory {}: arena {} for {} live at once, arguments and results {}, constants {}\n",
      size_text(plan.arena_bytes + boundary_bytes + constant_bytes), size_text(plan.arena_bytes),
      size_text(plan.peak_live_bytes), size_text(boundary_bytes), size_text(constant_bytes));
  for (const std::string& note : plan.notes) fmt::format_to(out, "not fused: {}\n", note);
  return {text, dot_text(plan), std::ssize(remarks), static_cast<std::int64_t>(plan.arena_bytes)};
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, const PlanSummary& plan) {
  return stream << plan.text;
}

}  // namespace topos
