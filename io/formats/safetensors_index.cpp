// The index of a sharded set of tensors: a JSON object whose "weight_map" gives each one's file.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "io/formats/binary.hpp"
#include "io/formats/nesting.hpp"
#include "io/formats/sealed.hpp"
#include "io/formats/text.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

nlohmann::json parsed_index(const std::string& file, const std::string& text) {
  if (text.size() > kMostHeaderBytes)
    detail::fail("{}: the index has {} bytes; the limit is {}", file, text.size(),
                 kMostHeaderBytes);
  check_json_extent(file, "the index", text);
  try {
    return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/true,
                                 /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    // The message starts with the exception's name in brackets, and may end in the file's text.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    constexpr std::size_t kLongestCause = 200;
    detail::fail("{}: expected JSON, but there is a {}", file,
                 cause.substr(0, std::min(cause.find("; last read"), kLongestCause)));
  }
}

/// Only the name is confined, since caches of models link each shard to a file elsewhere.
bool stays_in_folder(const fs::path& shard) {
  return !shard.empty() && shard.is_relative() && std::ranges::count(shard, fs::path("..")) == 0 &&
         std::ranges::none_of(shard.native(), [](unsigned char letter) { return letter < ' '; });
}

}  // namespace

TensorReaders open_shards(const Source& index) {
  const std::string file = input_name(index.path);
  const nlohmann::json parsed = parsed_index(file, load_text(index));
  const auto listed = parsed.find("weight_map");
  if (listed == parsed.end() || !listed->is_object()) {
    detail::fail("{}: expected a safetensors index, whose \"weight_map\" gives each tensor's file",
                 file);
  }

  const fs::path folder = is_pipe(index.path) ? "" : index.path.parent_path();
  std::map<fs::path, TensorReaders> shards;
  TensorReaders readers;
  for (const auto& [name, value] : listed->get_ref<const nlohmann::json::object_t&>()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    if (!stays_in_folder(shard)) {
      detail::fail("{}: expected a file in the index's folder for the tensor {}, found {}", file,
                   excerpt(name), value.is_string() ? excerpt(shard) : value.type_name());
    }
    const auto [opened, is_new] = shards.try_emplace(fs::path(shard).lexically_normal());
    if (is_new) opened->second = open_checked(InputFile(folder / shard));
    if (!readers.insert(opened->second.extract(name)).inserted) {
      detail::fail("{}: the tensor {} is not in its shard, {}", file, excerpt(name),
                   excerpt(shard));
    }
  }
  // A shard's tensor that the index forgot is still one of the set.
  for (auto& [shard, unlisted] : shards) readers.merge(unlisted);
  return readers;
}

}  // namespace topos::io
