#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "core/tensor/fail.hpp"
#include "io/onnx/graph.hpp"
#include "io/onnx/operators/attributes.hpp"
#include "io/onnx/sparse_weights.hpp"

namespace topos::io::onnx {

/// How a node runs the graphs among its attributes.
struct BodyRunner {
  std::function<std::vector<Value>(const Graph& body, std::vector<Value> inputs)> run;
  /// See Needs::unrolls.
  bool unrolls = false;
};

/// One node as its operator sees it. It notes which inputs and attributes are asked for, so that
/// any other is an error rather than ignored. The attributes have passed the operator's rules.
class Call {
 public:
  Call(const Node& node, std::vector<std::optional<Value>> inputs,
       const SparseWeights& sparse_weights, BodyRunner runner = {});

  int opset() const { return node_.opset; }

  std::size_t input_count() const { return inputs_.size(); }
  Value value(std::size_t index);
  Sequence sequence(std::size_t index);
  Tensor input(std::size_t index);
  std::optional<Tensor> optional_input(std::size_t index);
  /// Every input, of which there must be one or more.
  std::vector<Tensor> inputs();
  /// Under `fast`, the input in CSR form if it is a weight that is mostly zeros.
  std::optional<SparseTensor> sparse_input(std::size_t index, bool transposed) const;

  /// A list that was the attribute `name` before opset `moved`, and is a known input since.
  std::optional<Integers> list(std::string_view name, int moved, std::size_t index);
  Integers required_list(std::string_view name, int moved, std::size_t index);

  std::vector<Value> run(const Graph& body, std::vector<Value> inputs) const {
    return runner_.run(body, std::move(inputs));
  }
  bool unrolls() const { return runner_.unrolls; }

  std::size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(std::size_t index) const;
  /// Null unless the outputs have a narrow type.
  const NarrowType* narrow_result() const { return node_.narrow.type; }

  /// `T` is one of the types of Attribute.
  template <class T>
  std::optional<T> attribute(std::string_view name) {
    const Attribute* const found = find(name);
    return found != nullptr ? std::optional(std::get<T>(*found)) : std::nullopt;
  }

  template <class T>
  T required(std::string_view name) {
    std::optional<T> value = attribute<T>(name);
    if (!value) detail::fail("the attribute {} is missing", name);
    return *std::move(value);
  }

  std::int64_t integer(std::string_view name, std::int64_t otherwise);
  double real(std::string_view name, float otherwise);
  bool flag(std::string_view name, bool otherwise = false);
  /// The attribute "axis", counted from the first of `rank` axes.
  int axis(std::int64_t otherwise, int rank);

  /// What a string attribute stands for. The first of `meanings` is the default.
  template <class T, std::size_t N>
  T choice(std::string_view name, const std::array<Meaning<T>, N>& meanings) {
    const std::optional<std::string> word = attribute<std::string>(name);
    return word ? std::ranges::find(meanings, *word, &Meaning<T>::word)->value : meanings[0].value;
  }

  /// Throws InputError for an input or attribute that the operator did not ask for, or an output
  /// that it did not give.
  void check_all_understood(std::size_t outputs_given) const;

 private:
  const Attribute* find(std::string_view name);

  const Node& node_;
  std::vector<std::optional<Value>> inputs_;
  const SparseWeights& sparse_weights_;
  BodyRunner runner_;
  std::set<std::size_t> inputs_read_;
  std::set<std::string_view> attributes_read_;
};

}  // namespace topos::io::onnx
