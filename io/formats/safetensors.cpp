// The safetensors format: a length, a JSON header, then each tensor's bytes with no gaps.

#include <algorithm>
#include <array>
#include <limits>

#include <nlohmann/json.hpp>

#include "io/formats/binary.hpp"
#include "io/formats/limits.hpp"
#include "io/formats/nesting.hpp"
#include "io/onnx/dtypes.hpp"

namespace topos::io {

namespace {

using Json = nlohmann::json;

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kTensorAlignment = 8;
constexpr std::string_view kMetadataKey = "__metadata__";

/// In the order of DType.
constexpr std::array<std::string_view, 11> kTypeNames{"BOOL", "I8",  "U8",   "I32", "U32", "I64",
                                                      "U64",  "F16", "BF16", "F32", "F64"};

/// The 8-bit floats, which are widened to f32, and ONNX's names for them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kSmallFloats{{
    {"F8_E4M3", "float8e4m3fn"},
    {"F8_E4M3FNUZ", "float8e4m3fnuz"},
    {"F8_E5M2", "float8e5m2"},
    {"F8_E5M2FNUZ", "float8e5m2fnuz"},
}};

const onnx::NarrowType* small_float_named(std::string_view type_name) {
  for (const auto& [name, in_onnx] : kSmallFloats) {
    if (name == type_name) return onnx::narrow_type_named(in_onnx);
  }
  return nullptr;
}

struct Item {
  std::string name;
  std::string type_name;
  /// Nothing if the dtype is not supported, which matters only if the tensor is asked for.
  std::optional<Stored> stored;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

bool is_count(const Json& value) {
  return value.is_number_unsigned() &&
         value.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
}

std::vector<std::int64_t> counts(const InputFile& file, const std::string& name, const Json& entry,
                                 const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    file.fail("the tensor {} needs \"{}\", a list of whole numbers from 0", excerpt(name), key);
  }
  return list->get<std::vector<std::int64_t>>();
}

/// It has no shape yet.
std::optional<Stored> element_type(std::string_view type_name) {
  if (type_name == "I16") return Stored{.dtype = DType::i32, .is_short = true};
  if (type_name == "U16") return Stored{.dtype = DType::u32, .is_short = true};
  if (small_float_named(type_name) != nullptr) return Stored{DType::u8};
  const auto* const found = std::ranges::find(kTypeNames, type_name);
  if (found == kTypeNames.end()) return std::nullopt;
  return Stored{static_cast<DType>(found - kTypeNames.begin())};
}

Item item_of(const InputFile& file, const std::string& name, const Json& entry) {
  const auto text = entry.find("dtype");
  if (text == entry.end() || !text->is_string()) {
    file.fail("the tensor {} needs \"dtype\", a string", excerpt(name));
  }
  const auto& type_name = text->get_ref<const std::string&>();
  std::optional<Stored> stored = element_type(type_name);
  if (stored) stored->shape = stored_shape(file.name(), counts(file, name, entry, "shape"));
  const std::vector<std::int64_t> range = counts(file, name, entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) {
    file.fail("the tensor {} needs \"data_offsets\" to be a start and an end", excerpt(name));
  }
  if (stored && std::cmp_not_equal(range[1] - range[0], stored->bytes())) {
    file.fail("the tensor {} is {}{}, which takes {} bytes, but its offsets span {}", excerpt(name),
              type_name, stored->shape, stored->bytes(), range[1] - range[0]);
  }
  return {name, type_name, stored, range[0], range[1]};
}

/// The header's tensors in the order of their data, which they must cover exactly.
std::vector<Item> read_items(InputFile& file) {
  file.seek(0);
  const std::string text = read_header(file, kLengthBytes);
  check_json_extent(file.name(), "the header", text);
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) file.fail("expected a JSON object as header, found {}", excerpt(text));

  std::vector<Item> items;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != kMetadataKey) items.push_back(item_of(file, name, entry));
  }
  std::ranges::sort(items, {}, [](const Item& item) { return std::pair{item.begin, item.end}; });

  std::int64_t covered = 0;
  for (const Item& item : items) {
    if (item.begin != covered) {
      file.fail("the tensor {} starts at byte {} of the data, but the one before it ends at {}",
                excerpt(item.name), item.begin, covered);
    }
    covered = item.end;
  }
  if (std::cmp_not_equal(covered, file.remaining())) {
    file.fail("the tensors take {} bytes, but the file has {} bytes of data", covered,
              file.remaining());
  }
  return items;
}

/// The file stands at the item's data.
Tensor read_item(InputFile& file, const Item& item) {
  if (!item.stored) {
    file.fail(
        "the tensor {} has the dtype {}, which is not supported; expected one of {}, I16, U16, "
        "F8_E4M3, F8_E5M2",
        excerpt(item.name), excerpt(item.type_name), fmt::join(kTypeNames, ", "));
  }
  Tensor elements = read_elements(file, *item.stored);
  const onnx::NarrowType* const small = small_float_named(item.type_name);
  if (small == nullptr) return elements;
  return onnx::unpack(*small, elements.to_bytes(), elements.shape());
}

}  // namespace

TensorReaders open_safetensors(InputFile file) {
  const auto shared = std::make_shared<InputFile>(std::move(file));
  TensorReaders readers;
  for (const Item& item : read_items(*shared)) {
    readers[item.name] = [shared, item, data = shared->position()](const TextOptions& /*options*/) {
      shared->seek(data + item.begin);
      return read_item(*shared, item);
    };
  }
  return readers;
}

NamedTensors read_safetensors(InputFile& file) {
  NamedTensors tensors;
  for (const Item& item : read_items(file)) tensors[item.name] = read_item(file, item);
  return tensors;
}

SafetensorsParts safetensors_parts(const std::filesystem::path& path, const NamedTensors& tensors,
                                   const std::map<std::string, std::string>& metadata) {
  if (tensors.contains(std::string(kMetadataKey))) {
    detail::fail("{}: the format keeps the name \"{}\" for itself", path.string(), kMetadataKey);
  }
  // With the widest dtypes first, every tensor is aligned without gaps.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return size_of(named.second.dtype()); });

  Json header = Json::object();
  if (!metadata.empty()) header[std::string(kMetadataKey)] = metadata;
  std::vector<Tensor> data;
  std::uint64_t begin = 0;
  for (const auto& [name, tensor] : ordered) {
    data.push_back(tensor);
    const std::uint64_t end = begin + Stored{tensor.dtype(), tensor.shape()}.bytes();
    header[name] = {{"dtype", kTypeNames.at(static_cast<std::size_t>(tensor.dtype()))},
                    {"shape", stored_shape(path.string(), tensor.shape().lengths()).lengths()},
                    {"data_offsets", {begin, end}}};
    begin = end;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    detail::fail("{}: the names of tensors must be valid UTF-8", path.string());
  }
  check_json_extent(path.string(), "the header", text);
  text.append((kTensorAlignment - text.size() % kTensorAlignment) % kTensorAlignment, ' ');
  return {std::move(text), std::move(data)};
}

void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  const auto [header, ordered] = safetensors_parts(path, tensors, {});
  OutputFile file(path);
  write_header(file, kLengthBytes, header);
  for (const Tensor& tensor : ordered) file.write(tensor.to_bytes());
  file.commit();
}

}  // namespace topos::io
