#include "io/onnx/operators/call.hpp"

#include "io/formats/file.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

Call::Call(const Node& node, std::vector<std::optional<Value>> inputs,
           const SparseWeights& sparse_weights, BodyRunner runner)
    : node_(node),
      inputs_(std::move(inputs)),
      sparse_weights_(sparse_weights),
      runner_(std::move(runner)) {}

Value Call::value(std::size_t index) {
  if (index >= inputs_.size() || !inputs_[index]) fail("input {} is missing", index);
  inputs_read_.insert(index);
  return *inputs_[index];
}

Sequence Call::sequence(std::size_t index) {
  Value found = value(index);
  if (std::holds_alternative<Tensor>(found))
    fail("expected input {} to be a sequence, found a tensor", index);
  return std::get<Sequence>(std::move(found));
}

Tensor Call::input(std::size_t index) { return as_tensor(value(index)); }

std::optional<Tensor> Call::optional_input(std::size_t index) {
  return index < inputs_.size() && inputs_[index] ? std::optional(input(index)) : std::nullopt;
}

std::vector<Tensor> Call::inputs() {
  std::vector<Tensor> all{input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

std::optional<SparseTensor> Call::sparse_input(std::size_t index, bool transposed) const {
  if (current_numerics() == Numerics::exact) return std::nullopt;
  return sparse_weights_.find(node_.inputs.at(index), transposed);
}

std::optional<Integers> Call::list(std::string_view name, int moved, std::size_t index) {
  if (opset() < moved) return attribute<Integers>(name);
  const std::optional<Tensor> tensor = optional_input(index);
  return tensor ? std::optional(read_integers(*tensor)) : std::nullopt;
}

Integers Call::required_list(std::string_view name, int moved, std::size_t index) {
  return opset() < moved ? required<Integers>(name) : read_integers(input(index));
}

bool Call::wants_output(std::size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

std::int64_t Call::integer(std::string_view name, std::int64_t otherwise) {
  return attribute<std::int64_t>(name).value_or(otherwise);
}

double Call::real(std::string_view name, float otherwise) {
  return attribute<double>(name).value_or(otherwise);
}

bool Call::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) == 1;
}

int Call::axis(std::int64_t otherwise, int rank) {
  return to_axis(integer("axis", otherwise), rank);
}

void Call::check_all_understood(std::size_t outputs_given) const {
  for (const auto& [name, value] : node_.attributes) {
    if (!attributes_read_.contains(name)) {
      fail("the attribute {} is not supported beside the other arguments", excerpt(name));
    }
  }
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] && !inputs_read_.contains(index)) {
      fail("input {} is not supported at opset {}", index, opset());
    }
  }
  for (std::size_t index = outputs_given; index < output_count(); ++index) {
    if (wants_output(index)) fail("output {} is not supported at opset {}", index, opset());
  }
}

const Attribute* Call::find(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  attributes_read_.insert(found->first);
  return &found->second;
}

}  // namespace topos::io::onnx
