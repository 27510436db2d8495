// The safetensors format: a length, a JSON header, then each tensor's bytes with no gaps.

#include <algorithm>
#include <array>
#include <limits>

#include <nlohmann/json.hpp>

#include "io/formats/binary.hpp"
#include "io/formats/limits.hpp"
#include "io/formats/nesting.hpp"

namespace topos::io {

namespace {

using Json = nlohmann::json;

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kTensorAlignment = 8;
constexpr std::string_view kMetadataKey = "__metadata__";

/// In the order of DType.
constexpr std::array<std::string_view, 11> kTypeNames{"BOOL", "I8",  "U8",   "I32", "U32", "I64",
                                                      "U64",  "F16", "BF16", "F32", "F64"};

struct Item {
  std::string name;
  Stored stored;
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
Stored element_type(const InputFile& file, const std::string& name, const Json& entry) {
  const auto text = entry.find("dtype");
  if (text == entry.end() || !text->is_string()) {
    file.fail("the tensor {} needs \"dtype\", a string", excerpt(name));
  }
  const auto& type_name = text->get_ref<const std::string&>();
  if (type_name == "I16") return {.dtype = DType::i32, .is_short = true};
  if (type_name == "U16") return {.dtype = DType::u32, .is_short = true};
  const auto* const found = std::ranges::find(kTypeNames, type_name);
  if (found == kTypeNames.end()) {
    file.fail(
        "the tensor {} has the dtype {}, which is not supported; expected one of {}, I16, U16",
        excerpt(name), excerpt(type_name), fmt::join(kTypeNames, ", "));
  }
  return {static_cast<DType>(found - kTypeNames.begin())};
}

Item item_of(const InputFile& file, const std::string& name, const Json& entry) {
  Stored stored = element_type(file, name, entry);
  stored.shape = stored_shape(file.name(), counts(file, name, entry, "shape"));
  const std::vector<std::int64_t> range = counts(file, name, entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) {
    file.fail("the tensor {} needs \"data_offsets\" to be a start and an end", excerpt(name));
  }
  if (std::cmp_not_equal(range[1] - range[0], stored.bytes())) {
    file.fail("the tensor {} is {}, which takes {} bytes, but its offsets span {}", excerpt(name),
              stored.describe(), stored.bytes(), range[1] - range[0]);
  }
  return {name, stored, range[0], range[1]};
}

void check_extent(std::string_view file, std::string_view header) {
  const JsonExtent extent = extent_of_json(header);
  if (extent.depth > kDeepestHeader) {
    detail::fail("{}: the header's lists and objects nest deeper than the limit of {}", file,
                 kDeepestHeader);
  }
  if (extent.values > kMostHeaderValues)
    detail::fail("{}: the header has more values than the limit of {}", file, kMostHeaderValues);
}

/// The header's tensors in the order of their data, which they must cover exactly.
std::vector<Item> read_items(InputFile& file) {
  const std::string text = read_header(file, kLengthBytes);
  check_extent(file.name(), text);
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

}  // namespace

NamedTensors read_safetensors(const std::filesystem::path& path) {
  InputFile file(path);
  NamedTensors tensors;
  for (const Item& item : read_items(file)) tensors[item.name] = read_elements(file, item.stored);
  return tensors;
}

SafetensorsParts safetensors_parts(const std::filesystem::path& path, const NamedTensors& tensors,
                                   const std::map<std::string, std::string>& metadata) {
  if (tensors.contains(std::string(kMetadataKey))) {
    detail::fail("{}: the format keeps the name \"{}\" for itself", path.string(), kMetadataKey);
  }
  // With the widest dtypes first, every tensor is aligned without gaps.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::sort(ordered.begin(), ordered.end(), [](const auto& left, const auto& right) {
    const std::size_t left_size = size_of(left.second.dtype());
    const std::size_t right_size = size_of(right.second.dtype());
    return left_size != right_size ? left_size > right_size : left.first < right.first;
  });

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
  check_extent(path.string(), text);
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
