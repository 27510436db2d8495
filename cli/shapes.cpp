#include "cli/shapes.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "cli/ports.hpp"
#include "core/tensor/fail.hpp"
#include "topos/layouts.hpp"

namespace topos::cli {

namespace {

/// Reads "8,3,224", "8x3x224" or "[8, 3, 224]", as reports print it. "[]" is a scalar's.
Shape parse_shape(std::string_view given) {
  std::string text(given);
  std::erase(text, ' ');
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  const char* next = text.data() + (bracketed ? 1 : 0);
  const char* const end = text.data() + text.size() - (bracketed ? 1 : 0);
  std::vector<std::int64_t> lengths;
  if (bracketed && next == end) return lengths;
  for (;; ++next) {
    std::int64_t length = 0;
    const auto [stop, error] = std::from_chars(next, end, length);
    if (error != std::errc{} || length < 0 || (stop != end && *stop != ',' && *stop != 'x')) {
      detail::fail("--shape: expected lengths such as 8,3,224, found {:?}", given);
    }
    lengths.push_back(length);
    next = stop;
    if (next == end) return lengths;
  }
}

std::map<std::string, Shape> assign_shapes(const std::vector<std::string>& given,
                                           const std::vector<io::Port>& ports) {
  std::vector<Assignment> assignments;
  assignments.reserve(given.size());
  for (const std::string& text : given) assignments.emplace_back(text, text.rfind('='));
  std::map<std::string, Shape> shapes;
  for (const auto& [name, text] : assign_to(ports, "--shape", assignments))
    shapes.emplace(name, parse_shape(text));
  if (given.size() > ports.size()) {
    detail::fail("--shape: found {} shapes, but the model takes {}", given.size(), listed(ports));
  }
  return shapes;
}

}  // namespace

std::int64_t batch_of(const io::Model& model, const Arguments& arguments) {
  if (arguments.batch && model.dynamic_dimensions().empty()) {
    detail::fail("--batch: the model has no dynamic dimension; it takes {}",
                 listed(model.inputs()));
  }
  const io::Lengths defaults = model.default_lengths();
  return arguments.batch.value_or(defaults.empty() ? 1 : defaults.begin()->second);
}

io::NamedTensors symbolic_inputs(const io::Model& model, const Arguments& arguments) {
  const std::int64_t batch = batch_of(model, arguments);
  io::NamedTensors inputs;
  io::Lengths lengths;
  for (const auto& [name, shape] : assign_shapes(arguments.shapes, model.inputs())) {
    const io::Port& port = *std::ranges::find(model.inputs(), name, &io::Port::name);
    inputs[name] = symbolic(shape, port.dtype);
    for (int axis = 0; axis < shape.rank() && axis < std::ssize(port.shape); ++axis) {
      if (const auto* dynamic = std::get_if<std::string>(&port.shape[axis]))
        lengths.emplace(*dynamic, shape[axis]);
    }
  }
  for (const io::Port& port : model.inputs()) {
    if (!port.has_rank() && !inputs.contains(port.name))
      detail::fail("--shape: the input {:?} declares none; give one", port.name);
    std::vector<std::int64_t> shape;
    for (const io::Dimension& dimension : port.shape) {
      const auto* dynamic = std::get_if<std::string>(&dimension);
      shape.push_back(dynamic != nullptr ? lengths.emplace(*dynamic, batch).first->second
                                         : std::get<std::int64_t>(dimension));
    }
    inputs.try_emplace(port.name, symbolic(shape, port.dtype));
  }
  return inputs;
}

}  // namespace topos::cli
