#include "fuzz/mutators.hpp"

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include <google/protobuf/reflection.h>
#include <nlohmann/json.hpp>
#include <onnx/onnx_pb.h>

#define XXH_INLINE_ALL
#include <xxhash.h>
#include <zlib.h>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace topos::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
/// No parser uses this kind, so its code is not the instrumented copy.
using Json = nlohmann::ordered_json;

bool one_in(unsigned count, Random& random) { return random() % count == 0; }

const auto& any_of(const auto& items, Random& random) { return items[random() % items.size()]; }

/// A neighbour of `number`, a small one, or one at the edge of a type.
std::int64_t another(std::int64_t number, Random& random) {
  constexpr std::array kBits{8, 16, 24, 31, 32, 40, 59, 62, 63};
  const std::uint64_t step = random() % 3 - 1;
  if (one_in(3, random)) return static_cast<std::int64_t>(number + step);
  if (one_in(2, random)) return static_cast<std::int64_t>(random() % 20) - 3;
  const std::uint64_t edge = (std::uint64_t{1} << any_of(kBits, random)) + step;
  return static_cast<std::int64_t>(one_in(3, random) ? -edge : edge);
}

std::string mutated_in_place(std::string bytes, Random& random) {
  const std::size_t size = bytes.size();
  bytes = mutate_bytes(std::move(bytes), random);
  bytes.resize(size);
  return bytes;
}

// JSON

struct Place {
  /// That of the nearest member around it.
  std::string_view key;
  Json* value;
};

void list_places(Json& value, std::string_view key, std::vector<Place>& places) {
  places.push_back({key, &value});
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item)
    list_places(*item, value.is_object() ? std::string_view(item.key()) : key, places);
}

std::string mutated_json(const std::string& text, Random& random) {
  Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded() || one_in(16, random)) return mutate_bytes(text, random);
  std::vector<Place> places;
  list_places(root, "", places);
  const Place place = any_of(places, random);
  Json& value = *place.value;
  if (one_in(3, random)) {
    if (!one_in(8, random)) {
      std::erase_if(places, [&](const Place& other) {
        return other.key != place.key || other.value->type() != value.type();
      });
    }
    value = Json(*any_of(places, random).value);
  } else if (value.is_number()) {
    value = another(value.is_number_integer() ? value.get<std::int64_t>() : 0, random);
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_string()) {
    value = mutate_bytes(value.get<std::string>(), random);
  } else if (value.empty()) {
    value = Json::array({another(0, random)});
  } else if (const auto item = std::next(value.begin(), random() % value.size());
             value.is_array() && one_in(2, random)) {
    value.push_back(Json(*item));
  } else {
    value.erase(item);
  }
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string bytes_of(std::uint64_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

/// A JSON header, and the data after it.
struct Contents {
  /// The header's length is at `length_at`, and it starts at `start`. Gives nothing if it cannot.
  static std::optional<Contents> of(std::string_view file, std::size_t length_at,
                                    std::size_t start) {
    std::uint64_t length = 0;
    if (file.size() < start) return std::nullopt;
    std::memcpy(&length, &file[length_at], sizeof(length));
    if (length > file.size() - start) return std::nullopt;
    return Contents{std::string(file.substr(start, length)),
                    std::string(file.substr(start + length))};
  }

  void mutate(Random& random) {
    if (one_in(4, random)) {
      data = mutated_in_place(data, random);
    } else {
      header = mutated_json(header, random);
    }
  }

  std::string header, data;
};

// Protobuf

void list_messages(Message& message, std::vector<Message*>& messages) {
  messages.push_back(&message);
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) list_messages(*reflection.MutableMessage(&message, field), messages);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      list_messages(*reflection.MutableRepeatedMessage(&message, field, i), messages);
  }
}

/// Changes a field's value, or one of its list, or else adds one to that.
template <class T, class Set, class Get>
void change(Message& message, const FieldDescriptor* field, Get get, Set set, auto changed,
            Random& random) {
  const auto& reflection = *message.GetReflection();
  if (!field->is_repeated())
    return (reflection.*set)(&message, field, changed((reflection.*get)(message, field)));
  const auto list = reflection.GetMutableRepeatedFieldRef<T>(&message, field);
  if (list.empty()) return list.Add(changed(T{}));
  const int index = static_cast<int>(random() % list.size());
  one_in(4, random) ? list.Add(list.Get(index)) : list.Set(index, changed(list.Get(index)));
}

void mutate_field(Message& message, const FieldDescriptor* field, Random& random) {
  using Reflection = google::protobuf::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto integer = [&]<class T>(T x) { return static_cast<T>(another(x, random)); };
  const auto real = [&](float /*x*/) {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kReals{0.F, .5F, 1e-30F, 1e30F, Limits::infinity(), Limits::quiet_NaN()};
    return one_in(2, random) ? any_of(kReals, random) : static_cast<float>(another(0, random));
  };
  const auto text = [&](const std::string& x) {
    return one_in(2, random) ? mutate_bytes(x, random) : mutated_in_place(x, random);
  };
  if (one_in(8, random)) {
    const bool is_listed = field->is_repeated() && reflection.FieldSize(message, field) > 0;
    is_listed ? reflection.RemoveLast(&message, field) : reflection.ClearField(&message, field);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    change<std::int32_t>(message, field, &Reflection::GetInt32, &Reflection::SetInt32, integer,
                         random);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    change<std::int64_t>(message, field, &Reflection::GetInt64, &Reflection::SetInt64, integer,
                         random);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
    change<float>(message, field, &Reflection::GetFloat, &Reflection::SetFloat, real, random);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    change<std::string>(message, field, &Reflection::GetString, &Reflection::SetString, text,
                        random);
  } else if (field->message_type() != nullptr && field->is_repeated()) {
    const int count = reflection.FieldSize(message, field);
    Message& added = *reflection.AddMessage(&message, field);
    if (count > 0) added.CopyFrom(reflection.GetRepeatedMessage(message, field, random() % count));
  }
}

template <class Proto>
std::string mutated_message(std::string input, Random& random) {
  Proto root;
  if (one_in(16, random) || !root.ParseFromString(input)) return mutate_bytes(input, random);
  std::vector<Message*> messages;
  list_messages(root, messages);
  Message& message = *any_of(messages, random);
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  const auto& type = *message.GetDescriptor();
  const bool takes_any = fields.empty() || one_in(8, random);
  mutate_field(message,
               takes_any ? type.field(random() % type.field_count()) : any_of(fields, random),
               random);
  return root.SerializeAsString();
}

}  // namespace

std::string mutate_bytes(std::string input, Random& /*random*/) {
  constexpr std::size_t kMostGrowth = 32;
  const std::size_t size = input.size();
  input.resize(size + kMostGrowth);
  input.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(input.data()), size, input.size()));
  return input;
}

std::string mutate_safetensors(std::string input, Random& random) {
  std::optional<Contents> contents = Contents::of(input, 0, sizeof(std::uint64_t));
  if (!contents || one_in(8, random)) return mutate_bytes(input, random);
  contents->mutate(random);
  return bytes_of(contents->header.size()) + contents->header + contents->data;
}

// A member that is stored without compression gets the checksum of its changed content.
std::string mutate_zip(std::string input, Random& random) {
  // In a member's record in the directory, and in the header before its content.
  constexpr std::size_t kMethodAt = 10, kSumAt = 16, kSizeAt = 20, kHeaderOffsetAt = 42;
  constexpr std::size_t kLocalSumAt = 14, kNameLengthAt = 26, kExtraLengthAt = 28, kNameAt = 30;
  if (one_in(8, random)) return mutate_bytes(input, random);
  input = mutated_in_place(input, random);
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    if (at + bytes <= input.size()) std::memcpy(&value, &input[at], bytes);
    return value;
  };
  for (std::size_t record = 0; (record = input.find("PK\1\2", record + 1)) != input.npos;) {
    const std::size_t header = number(record + kHeaderOffsetAt, 4);
    const std::size_t size = number(record + kSizeAt, 4);
    const std::size_t start =
        header + kNameAt + number(header + kNameLengthAt, 2) + number(header + kExtraLengthAt, 2);
    if (number(record + kMethodAt, 2) != 0 || size == 0 || start + size > input.size()) continue;
    const std::uint32_t sum = crc32(0, reinterpret_cast<const Bytef*>(&input[start]), size);
    for (const std::size_t at : {record + kSumAt, header + kLocalSumAt})
      std::memcpy(&input[at], &sum, sizeof(sum));
  }
  return input;
}

// The signature and the version, the lengths of the header and the data, those two, and a checksum.
std::string mutate_program(std::string input, Random& random) {
  constexpr std::size_t kLengthsAt = 16, kHeaderAt = 32;
  XXH128_canonical_t checksum;
  input.resize(input.size() - std::min(input.size(), sizeof(checksum)));
  std::optional<Contents> contents = Contents::of(input, kLengthsAt, kHeaderAt);
  if (!contents || one_in(32, random)) {
    input = mutate_bytes(input.substr(0, kHeaderAt), random) +
            input.substr(std::min(kHeaderAt, input.size()));
  } else {
    contents->mutate(random);
    input = input.substr(0, kLengthsAt) + bytes_of(contents->header.size()) +
            bytes_of(contents->data.size()) + contents->header + contents->data;
  }
  XXH128_canonicalFromHash(&checksum, XXH3_128bits(input.data(), input.size()));
  return input.append(std::begin(checksum.digest), std::end(checksum.digest));
}

std::string mutate_onnx_tensor(std::string input, Random& random) {
  return mutated_message<ONNX_NAMESPACE::TensorProto>(std::move(input), random);
}

std::string mutate_onnx_model(std::string input, Random& random) {
  return mutated_message<ONNX_NAMESPACE::ModelProto>(std::move(input), random);
}

}  // namespace topos::fuzz
