#include <algorithm>
#include <iterator>
#include <ostream>

#include "core/plan/plan.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos {
namespace detail {
namespace {

std::string size_text(std::size_t bytes) {
  if (bytes < 10'000) return fmt::format("{} B", bytes);
  if (bytes < 10'000'000) return fmt::format("{:.1f} kB", static_cast<double>(bytes) / 1e3);
  return fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
}

/// What a step moves if it reads or writes `value` once.
std::size_t stored_bytes(const Form& form) {
  if (!form.is_pattern()) return form.bytes();
  return (form.shape[0] + 1) * sizeof(std::int64_t) + *form.capacity * sizeof(std::int32_t);
}

std::string product_title(const MatmulStep& s) {
  return fmt::format("matmul of {} x [{}, {}] x [{}, {}]", s.batch, s.rows, s.depth, s.depth,
                     s.columns);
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
            return s.indices ? "check the indices of " + s.message.operation
                             : fmt::format("require {:?}", s.message.text);
          },
          [](const ReduceStep& s) {
            return fmt::format("reduce by {} over {} elements", s.combine->name, s.length);
          },
          [](const MomentsStep& s) { return fmt::format("moments of {} elements", s.length); },
          [](const ReduceWindowStep& s) {
            return fmt::format("reduce by {} over windows of {}", s.combine->name, s.taps);
          },
          [](const MatmulStep& s) { return product_title(s); },
          [](const FoldStep& s) {
            const auto* product = std::get_if<MatmulStep>(&s.terms);
            return product != nullptr ? "fold a " + product_title(*product) : "fold";
          },
          [&](const SparseStep& s) {
            return fmt::format("sparse product of {} with {} records", plan.form(s.pattern),
                               s.records);
          },
          [&](const SampledStep& s) {
            return fmt::format("product of depth {} sampled at {}", s.depth, plan.form(s.pattern));
          },
          [&](const ChainStep& s) {
            std::int64_t weights = 0;
            for (const ChainLayer& layer : s.layers) weights += *plan.form(layer.pattern).capacity;
            return fmt::format("sparse chain of {} layer{}, {} weights, {} records",
                               s.layers.size(), s.layers.size() == 1 ? "" : "s", weights,
                               s.records);
          },
      },
      step.work);
}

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
  std::vector<std::string> sources;
  std::size_t constants = 0;
  std::size_t moved = step.result ? plan.form(*step.result).bytes() : 0;
  for (const ValueId value : reads(step)) {
    moved += stored_bytes(plan.form(value));
    if (is_constant(plan, value)) {
      ++constants;
    } else {
      sources.push_back(value_name(value));
    }
  }
  if (constants > 0)
    sources.push_back(fmt::format("{} constant{}", constants, constants == 1 ? "" : "s"));
  line("reads", fmt::format("{}", fmt::join(sources, ", ")));
  if (step.result) {
    const Location& place = plan.locations[*step.result];
    line("gives", fmt::format("{}: {}, {} {}", value_name(*step.result), plan.form(*step.result),
                              place.kind == Location::Kind::output ? "output" : "in the arena at",
                              place.index));
  }
  std::vector<std::string_view> patterns;
  patterns.reserve(step.patterns.size());
  for (const FusedPattern pattern : step.patterns) patterns.push_back(name_of(pattern));
  line("fuses", fmt::format("{}", fmt::join(patterns, ", ")));
  line("absorbs", absorbed(step));
  line("moves", size_text(moved));
  line("runs as", remark);
  return text;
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
    const std::string name = step.result ? value_name(*step.result) : fmt::format("step{}", i);
    fmt::format_to(out, "  {} [label=\"{}\\n{}\\n{}\"];\n", name, dot_escaped(title(plan, step)),
                   absorbed(step), step.result ? to_string(plan.form(*step.result)) : "");
    for (const ValueId value : reads(step)) {
      if (!is_constant(plan, value)) fmt::format_to(out, "  {} -> {};\n", value_name(value), name);
    }
  }
  return dot + "}\n";
}

}  // namespace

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
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    fmt::format_to(out, "  {:<4}{}", i + 1,
                   step_text(plan, plan.steps[i], i < remarks.size() ? remarks[i] : ""));
  }
  fmt::format_to(
      out, "peak memory {}: arena {} for {} live at once, arguments and results {}, constants {}\n",
      size_text(plan.arena_bytes + boundary_bytes + constant_bytes), size_text(plan.arena_bytes),
      size_text(plan.peak_live_bytes), size_text(boundary_bytes), size_text(constant_bytes));
  for (const std::string& note : plan.notes) fmt::format_to(out, "not fused: {}\n", note);
  return {text, dot_text(plan), std::ssize(plan.steps),
          static_cast<std::int64_t>(plan.arena_bytes)};
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, const PlanSummary& plan) {
  return stream << plan.text;
}

}  // namespace topos
