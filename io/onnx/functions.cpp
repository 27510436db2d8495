#include "io/onnx/functions.hpp"

#include <google/protobuf/unknown_field_set.h>

#include "core/tensor/fail.hpp"
#include "io/formats/file.hpp"
#include "io/onnx/operators/table.hpp"

namespace topos::io::onnx {

namespace {

// The numbers in onnx.proto of fields that ONNX 1.12 lacks.
constexpr int kOverloadOfNode = 8;
constexpr int kDefaultsOfFunction = 11;
constexpr int kOverloadOfFunction = 13;

/// Each value of a field of text or of messages, whether or not the installed ONNX knows the field.
Words field_bytes(const google::protobuf::Message& message, int number) {
  const auto& reflection = *message.GetReflection();
  Words values;
  if (const auto* const known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!known->is_repeated()) return {reflection.GetString(message, known)};
    for (int i = 0; i < reflection.FieldSize(message, known); ++i)
      values.push_back(reflection.GetRepeatedMessage(message, known, i).SerializeAsString());
  }
  const auto& unknown = reflection.GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const auto& field = unknown.field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

std::string field_text(const google::protobuf::Message& message, int number) {
  const Words values = field_bytes(message, number);
  return values.empty() ? "" : values.back();
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Function function_of(const proto::FunctionProto& source) {
  Function function{&source};
  for (const std::string& name : source.attribute()) function.attributes[name];
  for (const std::string& bytes : field_bytes(source, kDefaultsOfFunction)) {
    proto::AttributeProto value;
    if (!value.ParseFromString(bytes))
      detail::fail("the function {} has a malformed default", excerpt(source.name()));
    function.attributes[value.name()] = value;
  }
  return function;
}

}  // namespace

Functions::Functions(const proto::ModelProto& model) {
  for (const proto::FunctionProto& source : model.functions()) {
    const std::pair key(qualified(source.domain(), source.name()),
                        field_text(source, kOverloadOfFunction));
    if (!functions_.emplace(key, function_of(source)).second)
      detail::fail("the function {} is defined twice", excerpt(key.first));
  }
}

const Function* Functions::called_by(const proto::NodeProto& node) const {
  const std::string op = qualified(node.domain(), node.op_type());
  if (find_operator(op) != nullptr) return nullptr;
  const auto found = functions_.find({op, field_text(node, kOverloadOfNode)});
  return found != functions_.end() ? &found->second : nullptr;
}

std::string qualified(const std::string& domain, const std::string& op) {
  return is_standard(domain) ? op : domain + "." + op;
}

std::optional<int> standard_opset(
    const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto>& imports) {
  std::optional<int> opset;
  for (const auto& entry : imports) {
    if (!is_standard(entry.domain())) continue;
    if (entry.version() < 0 || entry.version() > kNewestOpset)
      detail::fail("opset {} is not supported; expected at most {}", entry.version(), kNewestOpset);
    opset = static_cast<int>(entry.version());
  }
  return opset;
}

}  // namespace topos::io::onnx
