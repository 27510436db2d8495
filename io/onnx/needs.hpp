#pragma once

// Which values are computed on the host while a graph is traced.

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "io/onnx/graph.hpp"

namespace topos::io::onnx {

/// More would be a tensor program of its own, run on the host at every call.
inline constexpr std::int64_t kLargestShapeInput = 1024;

enum class Need : std::uint8_t {
  none,
  /// A branch or a loop depends on it, so it is computed if what it is made from is known.
  welcome,
  /// A shape depends on it.
  required,
};

class Needs {
 public:
  explicit Needs(const Graph& model) { analyse(model); }

  /// `graph` is the model's or a body within it.
  Need of(const Graph& graph, const std::string& name) const;
  /// The greatest need of the node's outputs.
  Need of(const Graph& graph, const Node& node) const;
  /// Whether a shape depends on a step of the loop, so that each is traced by itself.
  bool unrolls(const Node& loop) const { return unrolled_.contains(&loop); }

 private:
  /// True if that is more than it had.
  bool raise(const Graph& graph, const std::string& name, Need need);
  void analyse(const Graph& graph);
  void analyse_branches(const Graph& graph, const Node& node);
  void analyse_loop(const Graph& graph, const Node& node);

  std::map<std::pair<const Graph*, std::string>, Need> needs_;
  std::set<const Node*> unrolled_;
};

}  // namespace topos::io::onnx
