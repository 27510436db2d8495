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

template <class T>
const T& expect_type(std::string_view name, const Attribute& value) {
  constexpr std::array<const char*, std::variant_size_v<Attribute>> kTypes{
      "an integer",         "a float",          "a string",          "a tensor",
      "a list of integers", "a list of floats", "a list of strings", "a graph"};
  if (!std::holds_alternative<T>(value)) {
    fail("expected {} to be {}, found {}", name, kTypes[Attribute(std::in_place_type<T>).index()],
         kTypes[value.index()]);
  }
  return std::get<T>(value);
}

void check_word(const AttributeRule& rule, const std::string& given) {
  if (!rule.words.empty() && std::ranges::count(rule.words, given) == 0) {
    fail("the {} {} is not supported; expected one of {}", rule.name, excerpt(given),
         fmt::join(rule.words, ", "));
  }
}

void check_value(const AttributeRule& rule, const Attribute& value) {
  switch (rule.kind) {
    case RuleKind::integer:
      expect_type<std::int64_t>(rule.name, value);
      break;
    case RuleKind::flag:
      if (const auto given = expect_type<std::int64_t>(rule.name, value); given < 0 || given > 1) {
        fail("expected {} to be 0 or 1, found {}", rule.name, given);
      }
      break;
    case RuleKind::dtype:
      dtype_of(expect_type<std::int64_t>(rule.name, value));
      break;
    case RuleKind::real:
      expect_type<double>(rule.name, value);
      break;
    case RuleKind::text:
      check_word(rule, expect_type<std::string>(rule.name, value));
      break;
    case RuleKind::tensor:
      expect_type<Tensor>(rule.name, value);
      break;
    case RuleKind::integers:
      expect_type<Integers>(rule.name, value);
      break;
    case RuleKind::reals:
      expect_type<Reals>(rule.name, value);
      break;
    case RuleKind::words:
      expect_type<Words>(rule.name, value);
      break;
    case RuleKind::graph:
      expect_type<GraphRef>(rule.name, value);
      break;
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
    check_value(*rule, value);
  }
  for (const AttributeRule& rule : rules) {
    if (rule.is_required && !node.attributes.contains(rule.name)) {
      fail("the attribute {} is missing", rule.name);
    }
  }
}

}  // namespace topos::io::onnx
