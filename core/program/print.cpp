#include <algorithm>
#include <iterator>
#include <ostream>

#include "core/program/program.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/function_ref.hpp"
#include "topos/inspect.hpp"

namespace topos {
namespace detail {
namespace {

std::string describe_scan(const Scan& scan) {
  const Trip& trip = scan.trip;
  return fmt::format("{} {}{}{}, captured {}, carries {}",
                     trip.extent == Extent::guarded ? "max" : "length", trip.length,
                     trip.extent == Extent::counted ? ", counted" : "",
                     trip.reversed ? ", reversed" : "", scan.captured, scan.carries);
}

std::string describe_windows(int axis, Slide slide) {
  return fmt::format("axis {}, stride {}, dilation {}", axis, slide.stride, slide.dilation);
}

/// Each body numbers its own values. `scopes` are by first appearance, in the whole text.
void append_text(std::string& text, const Program& program, const LeafNames& names,
                 const std::string& indent, std::vector<ScopeId>& scopes) {
  const auto out = std::back_inserter(text);
  PerValue<int> numbers(program.forms.size());
  int defined = 0;
  const auto define = [&](ValueId value) {
    const Form& form = program.forms[value];
    numbers[value] = defined++;
    fmt::format_to(out, "%{}: {}", numbers[value], form);
    if (form.placement) fmt::format_to(out, " on {}", *form.placement);
  };

  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    const bool constant = i < program.constants;
    text += indent;
    define(program.parameters[i]);
    text += constant ? " = constant" : " = argument";
    if (!constant && !names.arguments.empty()) text += names.arguments[i - program.constants];
    text += '\n';
  }
  for (const Equation& equation : program.equations) {
    text += indent;
    for (std::size_t i = 0; i < equation.results.size(); ++i) {
      define(equation.results[i]);
      text += i + 1 < equation.results.size() ? ", " : " = ";
    }
    text += describe(*equation.primitive, equation.attributes);
    if (const ScopeId* scope = scope_in(equation.attributes)) {
      const auto number = std::ranges::find(scopes, *scope) - scopes.begin();
      if (number == std::ssize(scopes)) scopes.push_back(*scope);
      fmt::format_to(out, " @{}", number);
    }
    for (const ValueId operand : equation.operands) fmt::format_to(out, " %{}", numbers[operand]);
    text += '\n';
    for (const ProgramRef& body : bodies_of(equation.attributes))
      append_text(text, *body, {}, indent + "  ", scopes);
  }
  text += indent + "return";
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    text += i == 0 ? " " : ", ";
    if (!names.results.empty() && !names.results[i].empty()) text += names.results[i] + " = ";
    fmt::format_to(out, "%{}", numbers[program.outputs[i]]);
  }
  text += '\n';
}

}  // namespace

std::string describe(const Primitive& primitive, const Attributes& attributes) {
  const std::string text = std::visit(
      Overloaded{
          [](const Permutation& p) { return fmt::format("{}", fmt::join(p.order, ", ")); },
          [](const Range& r) {
            return fmt::format("axis {}, start {}, step {}", r.axis, r.start, r.step);
          },
          [](const Strided& s) {
            return fmt::format("strides [{}], offset {}", fmt::join(s.strides, ", "), s.offset);
          },
          [](const Window& w) { return describe_windows(w.axis, w.slide); },
          [](const Folding& f) { return describe_windows(f.axis, f.slide); },
          [](const Along& along) { return fmt::format("axis {}", along.axis); },
          [](const Borders& borders) {
            std::string before = "before";
            for (const Padding& padding : borders.padding)
              before += fmt::format(" {}", padding.before);
            return before;
          },
          [](Write write) { return std::string(write == Write::add ? "add" : "replace"); },
          [](Ties ties) { return std::string(ties == Ties::last ? "last wins" : ""); },
          [](const Reduction& r) {
            const std::string axes = fmt::format("over {}", fmt::join(r.axes, ", "));
            return r.combine != nullptr ? fmt::format("{} {}", r.combine->name, axes) : axes;
          },
          [](SparseSide side) { return std::string(side == SparseSide::left ? "left" : "right"); },
          [](const Layered& layered) { return layered.title; },
          [](const Message& message) {
            if (!message.subject.empty())
              return fmt::format("{}: {} _; {}", message.operation, message.subject, message.text);
            return fmt::format("{}{}{:?}", message.operation, message.operation.empty() ? "" : ": ",
                               message.text);
          },
          [](const Scan& scan) { return describe_scan(scan); },
          // The result's form says all there is in the others.
          [](const auto&) { return std::string(); },
      },
      attributes);
  if (text.empty()) return std::string(primitive.name);
  return fmt::format("{}{{{}}}", primitive.name, text);
}

std::string to_string(const Program& program, const LeafNames& names) {
  std::string text;
  std::vector<ScopeId> scopes;
  append_text(text, program, names, "", scopes);
  return text;
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, const ProgramListing& program) {
  return stream << program.text;
}

}  // namespace topos
