#pragma once

// The attributes that an operator takes. They are checked when a model is loaded.

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace topos::io::onnx {

struct Node;

/// A word that a string attribute may be, and what it stands for.
template <class T>
struct Meaning {
  std::string_view word;
  T value;
};

struct AttributeRule {
  /// All but the last two are in the order of the types of Attribute. Those two are integers.
  enum class Kind : std::uint8_t {
    integer,
    real,
    text,
    tensor,
    integers,
    reals,
    words,
    graph,
    flag,
    dtype
  };

  AttributeRule since(int opset) const;
  AttributeRule before(int opset) const;
  AttributeRule required() const;

  std::string_view name;
  Kind kind = Kind::integer;
  /// All that a text may be. With none, it may be anything.
  std::vector<std::string_view> words;
  int first_opset = 1;
  int last_opset = std::numeric_limits<int>::max();
  bool is_required = false;
};

using AttributeRules = std::vector<AttributeRule>;

namespace takes {

inline AttributeRule integer(std::string_view name) { return {name, AttributeRule::Kind::integer}; }
/// 0 or 1.
inline AttributeRule flag(std::string_view name) { return {name, AttributeRule::Kind::flag}; }
/// The number of one of the library's own dtypes.
inline AttributeRule dtype(std::string_view name) { return {name, AttributeRule::Kind::dtype}; }
inline AttributeRule real(std::string_view name) { return {name, AttributeRule::Kind::real}; }
inline AttributeRule text(std::string_view name) { return {name, AttributeRule::Kind::text}; }
inline AttributeRule tensor(std::string_view name) { return {name, AttributeRule::Kind::tensor}; }
inline AttributeRule integers(std::string_view name) {
  return {name, AttributeRule::Kind::integers};
}
inline AttributeRule reals(std::string_view name) { return {name, AttributeRule::Kind::reals}; }
inline AttributeRule words(std::string_view name) { return {name, AttributeRule::Kind::words}; }
inline AttributeRule graph(std::string_view name) { return {name, AttributeRule::Kind::graph}; }

template <class T, std::size_t N>
AttributeRule word(std::string_view name, const std::array<Meaning<T>, N>& meanings) {
  AttributeRule rule = text(name);
  for (const Meaning<T>& meaning : meanings) rule.words.push_back(meaning.word);
  return rule;
}

}  // namespace takes

/// Throws InputError unless the node's attributes keep its operator's rules at its opset.
void check_attributes(const Node& node);

}  // namespace topos::io::onnx
