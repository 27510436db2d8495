#pragma once

// The functions that a model defines for itself.

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "io/onnx/outline.hpp"

namespace topos::io::onnx {

struct Function {
  const proto::FunctionProto* source = nullptr;
  /// Those that it takes, each with its default if it has one.
  std::map<std::string, std::optional<proto::AttributeProto>> attributes;
};

class Functions {
 public:
  /// Throws InputError if one is defined twice.
  explicit Functions(const proto::ModelProto& model);

  /// Null unless the node calls one. An operator that the library has comes first.
  const Function* called_by(const proto::NodeProto& node) const;

 private:
  /// By operator and overload.
  std::map<std::pair<std::string, std::string>, Function> functions_;
};

/// As `NodeOutline::op`.
std::string qualified(const std::string& domain, const std::string& op);

/// The version of the standard domain among `imports`. Throws InputError if it is too new.
std::optional<int> standard_opset(
    const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto>& imports);

}  // namespace topos::io::onnx
