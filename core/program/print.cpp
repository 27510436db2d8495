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

class Printer {
 public:
  Printer(const Program& program, std::string& text, std::vector<ScopeId>& scopes, int depth)
      : program_(program),
        text_(text),
        scopes_(scopes),
        depth_(depth),
        numbers_(program.forms.size()) {}

  void print(const LeafNames& names) {
    for (std::size_t i = 0; i < program_.parameters.size(); ++i) {
      const bool constant = i < program_.constants;
      begin_line();
      define(program_.parameters[i]);
      text_ += constant ? " = constant" : " = argument";
      if (!constant && !names.arguments.empty()) text_ += names.arguments[i - program_.constants];
      text_ += '\n';
    }
    for (const Equation& equation : program_.equations) print(equation);
    begin_line();
    text_ += "return";
    for (std::size_t i = 0; i < program_.outputs.size(); ++i) {
      text_ += i == 0 ? " " : ", ";
      if (!names.results.empty() && !names.results[i].empty()) text_ += names.results[i] + " = ";
      use(program_.outputs[i]);
    }
    text_ += '\n';
  }

 private:
  void print(const Equation& equation) {
    begin_line();
    for (std::size_t i = 0; i < equation.results.size(); ++i) {
      define(equation.results[i]);
      text_ += i + 1 < equation.results.size() ? ", " : " = ";
    }
    text_ += describe(*equation.primitive, equation.attributes);
    if (const ScopeId* scope = scope_in(equation.attributes)) {
      const auto number = std::ranges::find(scopes_, *scope) - scopes_.begin();
      if (number == std::ssize(scopes_)) scopes_.push_back(*scope);
      fmt::format_to(std::back_inserter(text_), " @{}", number);
    }
    for (const ValueId operand : equation.operands) {
      text_ += ' ';
      use(operand);
    }
    text_ += '\n';
    for (const ProgramRef& body : bodies_of(equation.attributes))
      Printer(*body, text_, scopes_, depth_ + 1).print(LeafNames{});
  }

  void begin_line() { text_.append(2 * static_cast<std::size_t>(depth_), ' '); }

  void define(ValueId value) {
    const Form& form = program_.forms[value];
    numbers_[value] = defined_++;
    fmt::format_to(std::back_inserter(text_), "%{}: {}", numbers_[value], form);
    if (form.placement) fmt::format_to(std::back_inserter(text_), " on {}", *form.placement);
  }

  void use(ValueId value) { fmt::format_to(std::back_inserter(text_), "%{}", numbers_[value]); }

  const Program& program_;
  std::string& text_;
  /// By first appearance, in the whole text.
  std::vector<ScopeId>& scopes_;
  int depth_;
  PerValue<int> numbers_;
  int defined_ = 0;
};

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
          [](const Window& w) {
            return fmt::format("axis {}, stride {}, dilation {}", w.axis, w.slide.stride,
                               w.slide.dilation);
          },
          [](const Folding& f) {
            return fmt::format("axis {}, stride {}, dilation {}", f.axis, f.slide.stride,
                               f.slide.dilation);
          },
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
  Printer(program, text, scopes, 0).print(names);
  return text;
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, const ProgramListing& program) {
  return stream << program.text;
}

}  // namespace topos
