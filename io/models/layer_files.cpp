#include "io/models/layer_files.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <system_error>
#include <tuple>

#include "io/formats/file.hpp"
#include "io/formats/formats.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kDigits = "0123456789";

bool is_packed(const fs::path& path) {
  const std::set<std::string> packed{".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".7z", ".z"};
  return packed.contains(lower_case(path.extension().string()));
}

LayerFile numbered(const fs::path& path) {
  const std::string stem = (is_packed(path) ? path.stem() : path).stem().string();
  const std::size_t last = stem.find_last_of(kDigits);
  if (last == std::string::npos) return {path};
  const std::size_t first = stem.find_last_not_of(kDigits, last) + 1;  // npos + 1 is 0.
  std::uint64_t number = 0;
  if (std::from_chars(&stem[first], &stem[last + 1], number).ec != std::errc{}) return {path};
  const std::string after = stem.substr(last + 1);
  return {path, number, lower_case(stem.substr(0, first) + '/' + after.substr(0, after.find('.')))};
}

std::vector<LayerFile> visible_files(const fs::path& folder) {
  std::vector<LayerFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    std::error_code unknown;  // Reading the file will say what is wrong with it.
    if (!entry->path().filename().string().starts_with('.') && !entry->is_directory(unknown))
      files.push_back(numbered(entry->path()));
  }
  if (error) detail::fail("{}: cannot list: {}", folder.string(), error.message());
  std::ranges::sort(files, {},
                    [](const LayerFile& file) { return std::tie(file.number, file.path); });
  return files;
}

/// These formats are layers whatever their names.
bool is_always_layer(const LayerFile& file) {
  const std::optional<Format> format = format_of(file.path);
  return format == Format::matrix_market || format == Format::tsv;
}

/// It may also hold a network's inputs or labels, or be packed in a way that is not read.
bool may_be_layer(const LayerFile& file) {
  const std::optional<Format> format =
      format_of(is_packed(file.path) ? file.path.stem() : file.path);
  return format == Format::matrix_market || format == Format::tsv || format == Format::csv ||
         format == Format::npz;
}

/// The files by which the others are judged.
std::vector<LayerFile> first_layers(const std::vector<LayerFile>& files) {
  std::vector<LayerFile> layers;
  std::ranges::copy_if(files, std::back_inserter(layers), is_always_layer);
  if (!layers.empty()) return layers;
  std::ranges::copy_if(files, std::back_inserter(layers), may_be_layer);
  if (!layers.empty() && layers.back().number)
    std::erase_if(layers, [](const LayerFile& file) { return !file.number; });
  return layers;
}

/// Whether `file` has a number of its own, and is named as the layers are. A matrix of another name
/// whose number is next to one of theirs may be a layer or not, and is an InputError.
bool continues(const LayerFile& file, const std::set<std::uint64_t>& numbers,
               const std::set<std::string>& series) {
  if (!file.number || numbers.contains(*file.number)) return false;
  if (series.contains(file.series)) return true;
  if (may_be_layer(file) &&
      (numbers.contains(*file.number - 1) || numbers.contains(*file.number + 1))) {
    detail::fail(
        "{}: it is numbered as a layer, but not named as the others are; rename it if it is one, "
        "or move it elsewhere",
        file.path.string());
  }
  return false;
}

void check_readable(const LayerFile& file) {
  if (is_pipe(file.path))
    detail::fail("{}: expected a layer, found a pipe or a device", file.path.string());
  if (read_format(file.path)) return;
  detail::fail(
      "{}: it is named as a layer, but is no .mtx, .tsv, .csv, .npz or .npy file; convert it, or "
      "move it elsewhere",
      file.path.string());
}

void check_order(const fs::path& folder, const std::vector<LayerFile>& layers) {
  for (std::size_t next = 1; next < layers.size(); ++next) {
    const LayerFile& file = layers[next - 1];
    if (!file.number) {
      detail::fail(
          "{}: the name has no number below 2^64 to order it by; number it, or move it elsewhere",
          file.path.string());
    }
    if (file.number == layers[next].number) {
      detail::fail("{}: {} and {} both end in the number {}, so their order is unknown",
                   folder.string(), file.name(), layers[next].name(), *file.number);
    }
  }
}

void warn(const ModelOptions& options, const std::string& warning) {
  if (options.warn) return options.warn(warning);
  fmt::print(stderr, "topos: warning: {}\n", warning);
}

}  // namespace

std::optional<std::int64_t> LayerFile::named_side() const {
  const std::string text = lower_case(name());
  if (!number || !text.starts_with('n')) return std::nullopt;
  std::int32_t side = 0;
  const auto [stop, error] = std::from_chars(&text[1], text.data() + text.size(), side);
  if (error != std::errc{} || side <= 0 || !std::string_view(stop).starts_with("-l")) {
    return std::nullopt;
  }
  return side;
}

std::vector<LayerFile> list_layers(const fs::path& folder, const ModelOptions& options) {
  const std::vector<LayerFile> files = visible_files(folder);
  std::set<fs::path> first;
  std::set<std::uint64_t> numbers;
  std::set<std::string> series;
  for (const LayerFile& file : first_layers(files)) {
    first.insert(file.path);
    if (!file.number) continue;
    numbers.insert(*file.number);
    series.insert(file.series);
  }

  std::vector<LayerFile> layers;
  for (const LayerFile& file : files) {
    if (first.contains(file.path) || continues(file, numbers, series)) {
      check_readable(layers.emplace_back(file));
      // So that its neighbours are judged too, and no second file of this number joins.
      if (file.number && !first.contains(file.path)) numbers.insert(*file.number);
    } else if (may_be_layer(file)) {
      warn(options, fmt::format("{}: it is left out, since its name does not continue the layers'",
                                file.path.string()));
    }
  }
  if (layers.empty()) {
    detail::fail("{}: expected layers as .mtx, .tsv, .csv or .npz files, found none",
                 folder.string());
  }
  check_order(folder, layers);
  return layers;
}

void check_gaps(const fs::path& folder, std::span<const LayerFile> layers,
                const ModelOptions& options) {
  const LayerFile& first = layers.front();
  if (first.named_side() && first.number != 1) {
    detail::fail("{}: the challenge's layers start at 1, but the first here is {}", folder.string(),
                 first.name());
  }
  for (std::size_t next = 1; next < layers.size(); ++next) {
    const LayerFile &before = layers[next - 1], &after = layers[next];
    if (*before.number + 1 == *after.number) continue;
    const std::string gap =
        fmt::format("{}: there is no layer {} between {} and {}", folder.string(),
                    *before.number + 1, before.name(), after.name());
    if (before.named_side() || after.named_side()) detail::fail("{}", gap);
    // Some tools number layers 0, 2, 4. One warning says enough.
    if (*before.number - *first.number == next - 1) warn(options, gap);
  }
}

}  // namespace topos::io
