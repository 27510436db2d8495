#pragma once

// Trees in safetensors files. Link with topos::io.
//
// A leaf is named by its path, such as "model.layers.0.weight". A SparseTensor is the tensors
// NAME.offsets, NAME.columns, NAME.shape and NAME.values.

#include <concepts>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "topos/api.hpp"
#include "topos/tree.hpp"

namespace topos {
class Cover;
class PadicRing;
}  // namespace topos

namespace topos::detail {

/// All that a checkpoint knows of a tree, but for its tensors.
struct TreeOutline {
  /// One for each leaf.
  std::vector<std::string> names;
  /// The ring of each PadicTensor and the cover of each Section, in words, by its name.
  std::map<std::string, std::string> domains;
};

/// Collects the name of each leaf.
class TOPOS_API NameVisitor : public LeafVisitor {
 public:
  void enter(const Branch& branch);
  void leave() { open_.pop_back(); }
  void leaf(const Tensor& tensor);
  std::vector<std::string> take() { return std::move(names_); }

 protected:
  /// That of the node that is being walked.
  std::string name() const;

 private:
  std::vector<std::string> open_;
  std::vector<std::string> names_;
};

template <class Tree>
std::vector<std::string> leaf_names(const Tree& tree) {
  NameVisitor visitor;
  walk(tree, visitor);
  return visitor.take();
}

class TOPOS_API OutlineVisitor : public NameVisitor {
 public:
  void lies_over(const std::same_as<PadicRing> auto& ring) {
    domains_[name()] = "numbers of " + to_string(ring);
  }
  void lies_over(const Cover& cover);
  TreeOutline outline() { return {take(), std::move(domains_)}; }

 private:
  std::map<std::string, std::string> domains_;
};

template <class Tree>
TreeOutline outline_of(const Tree& tree) {
  OutlineVisitor visitor;
  walk(tree, visitor);
  return visitor.outline();
}

TOPOS_API void save_leaves(const std::filesystem::path& path, const TreeOutline& outline,
                           const std::vector<Tensor>& leaves);
TOPOS_API std::vector<Tensor> load_leaves(const std::filesystem::path& path,
                                          const TreeOutline& outline,
                                          const std::vector<Tensor>& like);

}  // namespace topos::detail

namespace topos::io {

/// Writes each leaf of `tree`, on which alone the file's bytes depend. It appears whole or not at
/// all, so a write that fails or is interrupted leaves the last checkpoint and nothing else.
template <class Tree>
void save_checkpoint(const std::filesystem::path& path, const Tree& tree) {
  detail::save_leaves(path, detail::outline_of(tree), detail::flatten(tree).tensors);
}

/// `like` with the file's elements, each leaf placed as its own is. A SparseTensor takes the file's
/// pattern, and an f32 leaf takes f16 or bf16 too. Throws InputError if the file's checksum is
/// wrong, and unless it has just those names, dtypes, shapes, rings, covers and block sizes.
template <class Tree>
Tree load_checkpoint(const std::filesystem::path& path, const Tree& like) {
  return detail::with_leaves(
      like, detail::load_leaves(path, detail::outline_of(like), detail::flatten(like).tensors));
}

}  // namespace topos::io
