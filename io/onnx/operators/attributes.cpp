#include "io/onnx/operators/attributes.hpp"

#include <algorithm>

#include "io/formats/file.hpp"
#include "io/onnx/dtypes.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

using RuleKind = AttributeRule::Kind;

AttributeRule AttributeRule::since(int opset) const {
  AttributeRule rule = *this;
  rule.first_opset = opset;
  return rule;
}

AttributeRule AttributeRule::before(int opset) const {
  AttributeRule rule = *this;
  rule.last_opset = opset - 1;
  return rule;
}

AttributeRule AttributeRule::required() const {
  AttributeRule rule = *this;
  rule.is_required = true;
  return rule;
}

namespace {

void check_type(const AttributeRule& rule, const Attribute& value) {
  constexpr std::array<const char*, std::variant_size_v<Attribute>> kTypes{
      "an integer",         "a float",          "a string",          "a tensor",
      "a list of integers", "a list of floats", "a list of strings", "a graph"};
  static_assert(kTypes.size() == static_cast<std::size_t>(RuleKind::flag));
  const auto type =
      static_cast<std::size_t>(rule.kind < RuleKind::flag ? rule.kind : RuleKind::integer);
  if (value.index() != type)
    fail("expected {} to be {}, found {}", rule.name, kTypes[type], kTypes[value.index()]);
}

void check_value(const AttributeRule& rule, const Attribute& value) {
  const auto* const number = std::get_if<std::int64_t>(&value);
  if (rule.kind == RuleKind::flag && (*number < 0 || *number > 1))
    fail("expected {} to be 0 or 1, found {}", rule.name, *number);
  if (rule.kind == RuleKind::dtype) dtype_of(*number);
  const auto* const word = std::get_if<std::string>(&value);
  if (word != nullptr && !rule.words.empty() && std::ranges::count(rule.words, *word) == 0) {
    fail("the {} {} is not supported; expected one of {}", rule.name, excerpt(*word),
         fmt::join(rule.words, ", "));
  }
}

}  // namespace

void check_attributes(const Node& node) {
  const int opset = node.opset;
  AttributeRules rules = node.op->attributes;
  std::erase_if(rules, [&](const AttributeRule& rule) {
    return opset < rule.first_opset || opset > rule.last_opset;
  });
  for (const auto& [name, value] : node.attributes) {
    const auto rule = std::ranges::find(rules, name, &AttributeRule::name);
    if (rule == rules.end()) {
      fail("the attribute {} is not supported at opset {}", excerpt(name), opset);
    }
    check_type(*rule, value);
    check_value(*rule, value);
  }
  for (const AttributeRule& rule : rules) {
    if (rule.is_required && !node.attributes.contains(rule.name)) {
      fail("the attribute {} is missing", rule.name);
    }
  }
}

}  // namespace topos::io::onnx
