// A folder whose matrices are a network's layers.

#include <algorithm>

#include "io/formats/formats.hpp"
#include "io/models/layer_files.hpp"
#include "io/models/networks.hpp"
#include "io/models/parallel.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

FileMatrix read_layer(const LayerFile& file) {
  const std::optional<std::int64_t> side =
      format_of(file.path) == Format::matrix_market ? std::nullopt : file.named_side();
  return read_matrix(file.path, {.dtype = DType::f32, .rows = side, .columns = side});
}

/// Makes the outputs of `before` the inputs of `after`. A list of entries does not show its last
/// neurons if they are unused, so it may grow. Growing to over twice its size is more likely to
/// hide a file that is transposed, truncated or another network's.
void chain(FileMatrix& before, FileMatrix& after) {
  const std::int64_t neurons = std::max(before.width, after.height());
  const std::int64_t fewer = std::min(before.width, after.height());
  const bool is_stated = (before.width == fewer ? before : after).size_stated;
  if (fewer < neurons && (is_stated || 2 * fewer < neurons)) {
    detail::fail("{}: the layer has {} rows, but the one before it, {}, has {} columns{}",
                 after.file, after.height(), fs::path(before.file).filename().string(),
                 before.width,
                 is_stated ? "" : "; if the rest are meant to be empty, list a zero in the last");
  }
  before.extend(before.height(), neurons);
  after.extend(neurons, after.width);
}

}  // namespace

std::vector<SparseTensor> load_layers(const fs::path& folder, const ModelOptions& options) {
  const std::vector<LayerFile> files = list_layers(folder, options);
  const std::int64_t depth = layers_wanted(folder, std::ssize(files), options);
  std::vector<FileMatrix> layers(depth);
  parallel_for(depth, [&](std::int64_t index) { layers[index] = read_layer(files[index]); });
  check_gaps(folder, std::span(files).first(depth), options);
  // The last layer taken has the same outputs as it has in the whole network.
  if (depth < std::ssize(files) && !layers.back().size_stated) {
    layers.push_back(read_layer(files[depth]));
  }
  for (std::size_t next = 1; next < layers.size(); ++next) chain(layers[next - 1], layers[next]);

  std::vector<SparseTensor> matrices(depth);
  parallel_for(depth,
               [&](std::int64_t index) { matrices[index] = to_sparse(std::move(layers[index])); });
  return matrices;
}

}  // namespace topos::io
