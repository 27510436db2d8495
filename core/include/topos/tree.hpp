#pragma once

// A tree is a Tensor, a SparseTensor, a struct with TOPOS_FIELDS, or a tuple, pair, array, vector
// or map (with string keys) of trees. The arguments and results of a jitted function are trees.
// So are a PadicTensor and a Section.

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/sparse.hpp"
#include "topos/tensor.hpp"

/// Makes a struct a tree. List every data member:
///
///     struct Params { Tensor w, b; TOPOS_FIELDS(w, b) };
#define TOPOS_FIELDS(...)                                             \
  static constexpr const char* topos_names() { return #__VA_ARGS__; } \
  auto topos_fields() { return std::tie(__VA_ARGS__); }               \
  auto topos_fields() const { return std::tie(__VA_ARGS__); }

namespace topos::detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsInstance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIsInstance<Template<Args...>, Template> = true;

/// One step from a node of a tree to a child.
struct TOPOS_API Branch {
  enum class Kind { position, field, key };
  Kind kind;
  std::size_t position = 0;
  /// A map's key, or the whole list of a struct's fields.
  std::string_view text;

  /// The position, field or key as text.
  std::string name() const;
};

/// A visitor that wants the leaves only. Visitors hide the members that they need.
struct LeafVisitor {
  void enter(const Branch& /*branch*/) {}
  void leave() {}
  /// Called with the size of each vector and map, and with each key.
  void varies(std::string_view /*text*/) {}
};

/// A sparse tensor is two leaves: its pattern, then its values.
struct SparseLeaves {
  template <class Sparse>
  static auto of(Sparse& matrix) {
    return std::tie(matrix.pattern_, matrix.values_);
  }
};

/// As a class, it fails once for a type, however many walks meet it.
template <class T>
struct NotATree {
  static_assert(!sizeof(T),
                "not a tree: use Tensor, SparseTensor, a struct with TOPOS_FIELDS, or a tuple, "
                "pair, array, vector or map of those");
};

template <class Tree, class Visitor>
void walk(Tree& tree, Visitor& visitor);

template <class Tree, class Visitor>
void walk_child(Tree& child, const Branch& branch, Visitor& visitor) {
  visitor.enter(branch);
  walk(child, visitor);
  visitor.leave();
}

template <class Tuple>
using IndicesOf = std::make_index_sequence<std::tuple_size_v<std::remove_cvref_t<Tuple>>>;

/// `std::apply` would add five functions to a program for each type of tuple and of visitor.
template <class Tuple, class Visitor, std::size_t... I>
void walk_tuple(Tuple&& tuple, [[maybe_unused]] const Branch& first, Visitor& visitor,
                std::index_sequence<I...> /*positions*/) {
  (walk_child(std::get<I>(tuple), {first.kind, I, first.text}, visitor), ...);
}

/// A member left out would keep, in every call, the value that it had when traced.
template <class Struct, class Fields>
struct AllListed {};
template <class Struct, class... Fields>
struct AllListed<Struct, std::tuple<Fields&...>> {
  static_assert((sizeof(Fields) + ...) == sizeof(Struct),
                "TOPOS_FIELDS must list every data member of the struct");
};

/// Calls `visitor.leaf` on each tensor of `tree`, in a fixed order.
template <class Tree, class Visitor>
void walk(Tree& tree, Visitor& visitor) {
  using Plain = std::remove_const_t<Tree>;
  if constexpr (std::same_as<Plain, Tensor>) {
    visitor.leaf(tree);
  } else if constexpr (std::same_as<Plain, SparseTensor>) {
    walk_tuple(SparseLeaves::of(tree), {Branch::Kind::field, 0, "pattern, values"}, visitor,
               std::make_index_sequence<2>());
  } else if constexpr (requires { Plain::topos_walk(tree, visitor); }) {
    // A class of the library that holds more than tensors, and tells the rest to `varies`.
    Plain::topos_walk(tree, visitor);
  } else if constexpr (requires { tree.topos_fields(); }) {
    using Fields = decltype(std::declval<Plain&>().topos_fields());
    static_cast<void>(AllListed<Plain, Fields>{});
    walk_tuple(tree.topos_fields(), {Branch::Kind::field, 0, Plain::topos_names()}, visitor,
               IndicesOf<Fields>());
  } else if constexpr (requires { std::tuple_size<Plain>::value; }) {
    walk_tuple(tree, {Branch::Kind::position, 0, {}}, visitor, IndicesOf<Plain>());
  } else if constexpr (kIsInstance<Plain, std::vector>) {
    visitor.varies(std::to_string(tree.size()));
    for (std::size_t i = 0; i < tree.size(); ++i) {
      walk_child(tree[i], {Branch::Kind::position, i, {}}, visitor);
    }
  } else if constexpr (kIsInstance<Plain, std::map>) {
    visitor.varies(std::to_string(tree.size()));
    for (auto& [key, child] : tree) {
      visitor.varies(key);
      walk_child(child, {Branch::Kind::key, 0, key}, visitor);
    }
  } else {
    static_cast<void>(NotATree<Plain>{});
  }
}

/// A tree's tensors, and the sizes and keys that its C++ type leaves open.
struct Leaves : LeafVisitor {
  std::vector<Tensor> tensors;
  std::string structure;

  void leaf(const Tensor& tensor) { tensors.push_back(tensor); }
  void varies(std::string_view text) {
    structure.append(std::to_string(text.size())).append(":").append(text);
  }
};

template <class Tree>
Leaves flatten(const Tree& tree) {
  Leaves leaves;
  walk(tree, leaves);
  return leaves;
}

/// Moves the tensors of an array into the leaves.
struct AssignLeaves : LeafVisitor {
  Tensor* next;
  void leaf(Tensor& tensor) { tensor = std::move(*next++); }
};

/// `tree` with its tensors replaced by `tensors`, in order.
template <class Tree>
Tree with_leaves(Tree tree, std::vector<Tensor> tensors) {
  AssignLeaves assign{{}, tensors.data()};
  walk(tree, assign);
  return tree;
}

/// Collects the path of each leaf, such as `[0].w` or `["logits"]`.
class TOPOS_API PathVisitor : public LeafVisitor {
 public:
  void enter(const Branch& branch);
  void leave() { open_.pop_back(); }
  void leaf(const Tensor& /*tensor*/) { paths_.push_back(open_.back()); }
  std::vector<std::string> take() { return std::move(paths_); }

 private:
  std::vector<std::string> open_{""};
  std::vector<std::string> paths_;
};

template <class Tree>
std::vector<std::string> leaf_paths(const Tree& tree) {
  PathVisitor visitor;
  walk(tree, visitor);
  return visitor.take();
}

/// The leaves of the first of `trees`, with `make` of each tree's leaf in place of each that is not
/// a pattern. Throws InputError unless all have one structure.
TOPOS_API std::vector<Tensor> map_leaves(
    std::string_view operation, std::span<const Leaves> trees,
    const std::function<Tensor(std::span<const Tensor>)>& make);

}  // namespace topos::detail

namespace topos {

/// The tree of `function(leaf, ...)`, over trees of one structure. The leaf of a SparseTensor is
/// its `values()`. It keeps its pattern, which must be the same in every tree.
template <class Function, class Tree, std::same_as<Tree>... More>
Tree tree_map(Function&& function, const Tree& tree, const More&... more) {
  const std::array trees{detail::flatten(tree), detail::flatten(more)...};
  const auto make = [&](std::span<const Tensor> leaves) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) -> Tensor {
      return function(leaves[I]...);
    }(std::index_sequence_for<Tree, More...>());
  };
  return detail::with_leaves(tree, detail::map_leaves("tree_map", trees, make));
}

}  // namespace topos
