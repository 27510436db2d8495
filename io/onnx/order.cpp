#include <set>
#include <string_view>
#include <unordered_map>

#include "io/formats/context.hpp"
#include "io/formats/file.hpp"
#include "io/onnx/outline.hpp"

namespace topos::io::onnx {

namespace {

using NameSet = std::set<std::string>;

NameSet sorted_with_captures(GraphOutline& graph);

/// Its inputs, and what its bodies capture.
Words names_read_by(NodeOutline& node) {
  Words names = node.inputs;
  for (AttributeOutline& attribute : node.attributes) {
    if (!attribute.body) continue;
    const NameSet captures = within(node.label + ": the attribute " + excerpt(attribute.name),
                                    [&] { return sorted_with_captures(*attribute.body); });
    names.insert(names.end(), captures.begin(), captures.end());
  }
  std::erase(names, "");
  return names;
}

/// For each node, the nodes that it waits for.
using Dependencies = std::vector<std::vector<std::size_t>>;

/// Depth first, on a stack of its own, since a chain of nodes may be very long.
std::vector<std::size_t> order_of(const std::vector<NodeOutline>& nodes,
                                  const Dependencies& dependencies) {
  enum class Visit : std::uint8_t { not_yet, open, done };
  std::vector<Visit> visits(nodes.size());
  std::vector<std::size_t> followed(nodes.size());
  std::vector<std::size_t> order;
  for (std::size_t first = 0; first < nodes.size(); ++first) {
    if (visits[first] == Visit::done) continue;
    for (std::vector path{first}; !path.empty();) {
      const std::size_t node = path.back();
      visits[node] = Visit::open;
      if (followed[node] == dependencies[node].size()) {
        visits[node] = Visit::done;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const std::size_t earlier = dependencies[node][followed[node]++];
      if (visits[earlier] == Visit::open) {
        detail::fail("{}: the graph has a cycle: this node's output leads to its own input",
                     nodes[earlier].label);
      }
      if (visits[earlier] == Visit::not_yet) path.push_back(earlier);
    }
  }
  return order;
}

/// Sorts the graph, and gives the names that it reads but does not define.
NameSet sorted_with_captures(GraphOutline& graph) {
  // A value that is defined twice is refused later.
  std::unordered_map<std::string_view, std::optional<std::size_t>> producers;
  for (const Words* given : {&graph.initializers, &graph.inputs}) {
    for (const std::string& name : *given) producers.emplace(name, std::nullopt);
  }
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string& name : graph.nodes[node].outputs) producers.emplace(name, node);
  }

  NameSet captures;
  Dependencies dependencies(graph.nodes.size());
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string& name : names_read_by(graph.nodes[node])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        captures.insert(name);
      } else if (producer->second) {
        dependencies[node].push_back(*producer->second);
      }
    }
  }
  for (const std::string& name : graph.outputs) {
    if (!producers.contains(name)) captures.insert(name);
  }

  std::vector<NodeOutline> sorted;
  sorted.reserve(graph.nodes.size());
  for (const std::size_t node : order_of(graph.nodes, dependencies))
    sorted.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(sorted);
  return captures;
}

}  // namespace

void sort_nodes(GraphOutline& graph) { sorted_with_captures(graph); }

}  // namespace topos::io::onnx
