#pragma once

// Writes ONNX files in protobuf's wire format. The numbers are those of the fields in onnx.proto.

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/io/files.hpp"
#include "tests/support/devices.hpp"
#include "topos/model.hpp"

namespace topos::test::onnx {

using Names = std::vector<std::string>;
using Dimensions = std::vector<io::Dimension>;

enum Type : std::uint8_t {
  kFloat = 1,
  kInt16 = 5,
  kInt64 = 7,
  kFloat16 = 10,
  kComplex64 = 14,
  kFloat8E4M3 = 17,
  kFloat8E4M3NoNegativeZero = 18,
  kFloat8E5M2 = 19,
  kInt4 = 22,
  kFloat4 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
};

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string field(int number, std::int64_t value) {
  return varint(number << 3) + varint(value);
}

inline std::string field(int number, const std::string& bytes) {
  return varint((number << 3) | 2) + varint(bytes.size()) + bytes;
}

inline std::string raw_bytes(const Tensor& tensor) {
  const std::vector<std::byte> bytes = tensor.to_bytes();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A TensorProto without its elements.
inline std::string tensor_header(Type type, const std::vector<std::int64_t>& lengths) {
  std::string message;
  for (const std::int64_t length : lengths) message += field(1, length);
  return message + field(2, type);
}

/// Takes f32 or i64.
inline std::string tensor_message(const Tensor& tensor) {
  return tensor_header(tensor.dtype() == DType::f32 ? kFloat : kInt64, tensor.shape().lengths()) +
         field(9, raw_bytes(tensor));
}

inline std::string external_data(const std::map<std::string, std::string>& entries) {
  std::string fields = field(14, 1);
  for (const auto& [key, value] : entries) fields += field(13, field(1, key) + field(2, value));
  return fields;
}

// These are fields of a node.

inline std::string attribute(const std::string& name, std::int64_t value) {
  return field(5, field(1, name) + field(3, value) + field(20, 2));
}

inline std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + field(4, value) + field(20, 3));
}

inline std::string list_attribute(const std::string& name, const std::vector<std::int64_t>& list) {
  std::string message = field(1, name) + field(20, 7);
  for (const std::int64_t value : list) message += field(8, value);
  return field(5, message);
}

inline std::string words_attribute(const std::string& name, const Names& words) {
  std::string message = field(1, name) + field(20, 8);
  for (const std::string& word : words) message += field(9, word);
  return field(5, message);
}

inline std::string graph_attribute(const std::string& name, const std::string& graph) {
  return field(5, field(1, name) + field(6, graph) + field(20, 5));
}

inline std::string domain(const std::string& name) { return field(7, name); }

// These are fields of a graph.

inline std::string node(const std::string& op, const Names& inputs, const Names& outputs,
                        const std::string& more = "") {
  std::string message = field(4, op) + more;
  for (const std::string& name : inputs) message += field(1, name);
  for (const std::string& name : outputs) message += field(2, name);
  return field(1, message);
}

inline std::string initializer(const std::string& name, const std::string& message) {
  return field(5, message + field(8, name));
}

inline std::string initializer(const std::string& name, const Tensor& tensor) {
  return initializer(name, tensor_message(tensor));
}

inline std::string input(const std::string& name, const Dimensions& shape, Type type = kFloat) {
  std::string axes;
  for (const io::Dimension& dimension : shape) {
    const auto* const length = std::get_if<std::int64_t>(&dimension);
    axes += field(1, length != nullptr ? field(1, *length) : field(2, std::get<1>(dimension)));
  }
  return field(11, field(1, name) + field(2, field(1, field(1, type) + field(2, axes))));
}

inline std::string shapeless_input(const std::string& name) {
  return field(11, field(1, name) + field(2, field(1, field(1, kFloat))));
}

inline std::string output(const std::string& name, Type type = kFloat) {
  return field(12, field(1, name) + field(2, field(1, field(1, type))));
}

inline std::string model_message(const std::string& graph, int opset = 20) {
  return field(1, 9) + field(8, field(2, opset)) + field(7, graph);
}

inline Tensor integers(const std::vector<std::int64_t>& values) {
  return tensor(values, {std::ssize(values)});
}

/// A fixture with a folder for its models.
class OnnxTest : public testing::Test {
 protected:
  std::string save(const std::string& graph, int opset = 20) const {
    return folder.write("model/m.onnx", model_message(graph, opset));
  }

  io::Model load(const std::string& graph, int opset = 20) const {
    return io::load_model(save(graph, opset));
  }

  Scratch folder;
};

/// For models that run on each device.
class OnnxDeviceTest : public DeviceTest {
 protected:
  io::Model load(const std::string& message) const {
    return io::load_model(folder.write("m.onnx", message), {.device = device()});
  }

  Scratch folder;
};

}  // namespace topos::test::onnx
