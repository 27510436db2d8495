// A folder whose .mtx and .tsv files are a network's layers.

#include <algorithm>
#include <charconv>
#include <system_error>
#include <tuple>

#include "io/formats/formats.hpp"
#include "io/models/networks.hpp"
#include "io/models/parallel.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kDigits = "0123456789";

struct LayerFile {
  fs::path path;
  std::optional<std::uint64_t> number;

  std::string name() const { return path.filename().string(); }
};

std::optional<std::uint64_t> last_number(const fs::path& path) {
  const std::string stem = path.stem().string();
  const std::size_t last = stem.find_last_of(kDigits);
  if (last == std::string::npos) return std::nullopt;
  const std::size_t first = stem.find_last_not_of(kDigits, last) + 1;  // npos + 1 is 0.
  std::uint64_t number = 0;
  if (std::from_chars(&stem[first], &stem[last + 1], number).ec != std::errc{}) {
    detail::fail("{}: the last number in the name is too large to order a layer", path.string());
  }
  return number;
}

std::vector<LayerFile> list_files(const fs::path& folder) {
  std::vector<LayerFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code unknown;  // Reading the file will say what is wrong with it.
    const bool hidden = path.filename().string().starts_with('.');
    if (!hidden && is_text(format_of(path)) && !entry->is_directory(unknown)) {
      files.push_back({path, last_number(path)});
    }
  }
  if (error) detail::fail("{}: cannot list: {}", folder.string(), error.message());
  if (files.empty()) {
    detail::fail("{}: expected layers as .mtx or .tsv files, found none", folder.string());
  }
  std::ranges::sort(files, {},
                    [](const LayerFile& file) { return std::tie(file.number, file.path); });
  return files;
}

void check_numbers(const fs::path& folder, const std::vector<LayerFile>& files) {
  for (std::size_t next = 1; next < files.size(); ++next) {
    const LayerFile& file = files[next - 1];
    if (!file.number) {
      detail::fail("{}: the name has no number to order it by; number it, or move it elsewhere",
                   file.path.string());
    }
    if (file.number == files[next].number) {
      detail::fail("{}: {} and {} both end in the number {}, so their order is unknown",
                   folder.string(), file.name(), files[next].name(), *file.number);
    }
  }
}

/// Some tools number layers 0, 2, 4, so a gap is legal. It may also be a file that went missing.
void warn_of_gap(const fs::path& folder, const std::vector<LayerFile>& files,
                 const ModelOptions& options) {
  const auto gap = std::ranges::adjacent_find(
      files, [](const auto& file, const auto& next) { return *file.number + 1 != *next.number; });
  if (gap == files.end() || !options.warn) return;
  options.warn(fmt::format("{}: there is no layer {} between {} and {}", folder.string(),
                           *gap->number + 1, gap->name(), std::next(gap)->name()));
}

/// The N of a TSV file that has one of the challenge's names, `n<N>-l<k>.tsv`.
std::optional<std::int64_t> named_side(const LayerFile& file) {
  const std::string name = file.name();
  if (format_of(file.path) != Format::tsv || !name.starts_with('n')) return std::nullopt;
  std::int32_t side = 0;
  const auto [stop, error] = std::from_chars(&name[1], name.data() + name.size(), side);
  if (error != std::errc{} || side <= 0 || !std::string_view(stop).starts_with("-l")) {
    return std::nullopt;
  }
  return side;
}

struct Layer {
  TextMatrix matrix;
  /// False if the size is only that of the highest indices, so that it may grow.
  bool size_stated = false;
};

Layer read_layer(const LayerFile& file) {
  const std::optional<std::int64_t> side = named_side(file);
  return {read_text_matrix(file.path, {.rows = side, .columns = side}),
          side || format_of(file.path) == Format::matrix_market};
}

/// Makes the outputs of `before` the inputs of `after`.
void chain(Layer& before, Layer& after) {
  TextMatrix& left = before.matrix;
  TextMatrix& right = after.matrix;
  const std::int64_t neurons = std::max(left.width, right.height());
  if ((before.size_stated && left.width != neurons) ||
      (after.size_stated && right.height() != neurons)) {
    detail::fail("{}: the layer has {} rows, but the one before it, {}, has {} columns", right.file,
                 right.height(), fs::path(left.file).filename().string(), left.width);
  }
  left.extend(left.height(), neurons);
  right.extend(neurons, right.width);
}

}  // namespace

std::vector<SparseTensor> load_layers(const fs::path& folder, const ModelOptions& options) {
  std::vector<LayerFile> files = list_files(folder);
  check_numbers(folder, files);
  const std::int64_t depth = layers_wanted(folder, std::ssize(files), options);
  std::vector<Layer> layers(depth);
  parallel_for(depth, [&](std::int64_t index) { layers[index] = read_layer(files[index]); });
  // The last layer taken has the same outputs as it has in the whole network.
  if (depth < std::ssize(files) && !layers.back().size_stated) {
    layers.push_back(read_layer(files[depth]));
  }
  for (std::size_t next = 1; next < layers.size(); ++next) chain(layers[next - 1], layers[next]);

  std::vector<SparseTensor> matrices(depth);
  parallel_for(depth, [&](std::int64_t index) {
    matrices[index] = to_sparse(std::move(layers[index].matrix));
  });
  files.resize(depth);
  warn_of_gap(folder, files, options);
  return matrices;
}

}  // namespace topos::io
