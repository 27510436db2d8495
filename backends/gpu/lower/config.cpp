#include "backends/gpu/lower/config.hpp"

#include <fmt/format.h>

#include "core/ops/primitives.hpp"

namespace topos::detail::gpu {
namespace {

using Node = Expression::Node;

std::string load_type(const Node& load) {
  const std::string type = to_string(load.dtype);
  if (load.kind == Node::Kind::gather) return fmt::format("Table<{}>", type);
  if (load.access.is_uniform()) return fmt::format("Uniform<{}, {}>", type, load.access.offset);
  return fmt::format("Strided<{}, Index, {}>", type, access_arguments(load.access));
}

/// The node's value at one element of the pack.
std::string element_value(const Node& node, std::size_t number) {
  if (node.kind == Node::Kind::load) return fmt::format("pack{}[element]", number);
  if (node.kind == Node::Kind::result) return "result[element]";
  if (node.kind != Node::Kind::apply) {
    std::string position =
        fmt::format("position_at<Index, {}>(index + element)", access_arguments(node.access));
    if (node.kind == Node::Kind::index) return position;
    return fmt::format("load{}({} + static_cast<Index>(v{}) * Index{{{}}})", number, position,
                       node.operands[0], node.along.stride);
  }
  return print_application(node);
}

}  // namespace

std::string print_application(const Node& node) {
  const bool retypes = node.primitive == &kCast || node.primitive == &kBitcast;
  return fmt::format("math::{}{}(v{})", node.primitive->name,
                     retypes ? fmt::format("<{}>", to_string(node.dtype)) : "",
                     fmt::join(node.operands, ", v"));
}

std::string access_arguments(const Access& access) {
  std::string text = fmt::to_string(access.offset);
  for (const Access::Axis& axis : access.axes)
    text += fmt::format(", Axis<{}, {}>", axis.length, axis.stride);
  return text;
}

std::string print_expression(std::string_view name, const Expression& expression,
                             std::optional<DType> result, std::size_t first_load) {
  std::string members;
  std::string initialisers;
  std::string reads;
  std::string statements;
  std::size_t load = first_load;
  for (std::size_t number = 0; number < expression.nodes.size(); ++number) {
    const Node& node = expression.nodes[number];
    if (node.reads_value()) {
      members += fmt::format("    {} load{};\n", load_type(node), number);
      initialisers += fmt::format("{} load{}(sources.source({}))", load == first_load ? " :" : ",",
                                  number, load);
      ++load;
    }
    if (node.kind == Node::Kind::load) {
      reads += fmt::format("      const auto pack{0} = load{0}(index, Width<N>{{}});\n", number);
    }
    statements += fmt::format("        const {} v{} = {};\n", to_string(node.dtype), number,
                              element_value(node, number));
  }
  return fmt::format(
      R"(  struct {name} {{
    using Type = {type};
{members}    template <class Sources>
    TOPOS_FN explicit {name}(const Sources& sources){initialisers} {{}}
    template <int N>
    TOPOS_FN Pack<Type, N> operator()(Index index, {second}) const {{
{reads}      Pack<Type, N> values;
      TOPOS_UNROLL
      for (int element = 0; element < N; ++element) {{
{statements}        values[element] = v{last};
      }}
      return values;
    }}
  }};
)",
      fmt::arg("name", name), fmt::arg("type", to_string(expression.dtype())),
      fmt::arg("members", members), fmt::arg("initialisers", initialisers),
      fmt::arg("second",
               result ? fmt::format("const Pack<{}, N>& result", to_string(*result)) : "Width<N>"),
      fmt::arg("reads", reads), fmt::arg("statements", statements),
      fmt::arg("last", expression.nodes.size() - 1));
}

Config::Config(int threads, bool wide_index, int resident_blocks)
    : threads_(threads), resident_blocks_(resident_blocks) {
  type("Index", wide_index ? DType::u64 : DType::u32);
  constant("kThreads", threads);
}

Config& Config::type(std::string_view name, std::string_view definition) {
  return member(fmt::format("  using {} = {};\n", name, definition));
}

Config& Config::constant(std::string_view name, std::int64_t value) {
  return member(fmt::format("  static constexpr int {} = {};\n", name, value));
}

Config& Config::size(std::string_view name, std::int64_t value) {
  return member(fmt::format("  static constexpr Index {} = {};\n", name, value));
}

Config& Config::flag(std::string_view name, bool value) {
  return member(fmt::format("  static constexpr bool {} = {};\n", name, value));
}

Config& Config::load(std::string_view name, const BoundExpression& bound) {
  return function(name, std::nullopt, bound);
}

Config& Config::function(std::string_view name, std::optional<DType> argument,
                         const BoundExpression& bound) {
  member(print_expression(name, bound.expression, argument, loads_.size()));
  loads_.insert(loads_.end(), bound.loads.begin(), bound.loads.end());
  return *this;
}

Config& Config::epilogue(DType result, const BoundExpression& bound) {
  return type("T", result).function("Epilogue", result, bound);
}

Config& Config::open(std::string_view name) {
  return member(fmt::format("  struct {} {{\n", name));
}

Config& Config::close() { return member("  };\n"); }

Config& Config::member(std::string_view text) {
  text_ += text;
  return *this;
}

Config& Config::reference(kernels::Reference place) {
  loads_.push_back(place);
  return *this;
}

}  // namespace topos::detail::gpu
