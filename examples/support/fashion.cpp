#include "examples/support/fashion.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include <fmt/format.h>
#include <topos/error.hpp>
#include <topos/ops.hpp>
#include <topos/statistics.hpp>
#include <zlib.h>

namespace example {
namespace {

namespace tp = topos;

constexpr std::int64_t kPixels = kSide * kSide;

/// The bytes of a gzipped IDX file: a code for the dtype and rank, the big-endian length of each
/// axis, and the elements.
std::vector<std::uint8_t> read_idx(const std::filesystem::path& path, int rank, std::int64_t row) {
  const auto error = [&](std::string_view what) {
    return tp::InputError(fmt::format("{}: {}", path.string(), what));
  };
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw error("cannot read it; install dataset-fashion-mnist, or give --data");
  std::vector<std::uint8_t> bytes;
  std::array<std::uint8_t, 1 << 16> block{};
  int count = 0;
  while ((count = gzread(file.get(), block.data(), block.size())) > 0)
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);

  constexpr std::int64_t kCodeOfBytes = 0x800;
  const auto word = [&](int i) {
    return std::accumulate(&bytes[4 * i], &bytes[4 * i] + 4, std::int64_t{0},
                           [](std::int64_t high, std::uint8_t low) { return high << 8 | low; });
  };
  const std::int64_t header = 4 * (1 + rank);
  if (count < 0 || std::ssize(bytes) <= header || word(0) != kCodeOfBytes + rank ||
      word(1) * row != std::ssize(bytes) - header) {
    throw error(fmt::format("expected a whole IDX file of {} axes and {} bytes a row", rank, row));
  }
  return {bytes.begin() + header, bytes.end()};
}

}  // namespace

tp::Tensor Pictures::standardised() const {
  constexpr double kMean = 73;
  constexpr double kDeviation = 90;
  return (tp::cast(pixels, tp::DType::f32) - kMean) * (1 / kDeviation);
}

Fashion::Fashion(const std::filesystem::path& folder, const std::string& part)
    : pixels_(read_idx(folder / (part + "-images-idx3-ubyte.gz"), 3, kPixels)),
      labels_(read_idx(folder / (part + "-labels-idx1-ubyte.gz"), 1, 1)) {
  if (std::ssize(pixels_) != size() * kPixels) {
    throw tp::InputError(fmt::format("{}: there are {} pictures, but {} labels", folder.string(),
                                     pixels_.size() / kPixels, size()));
  }
}

Pictures Fashion::pick(const std::vector<std::int64_t>& examples) const {
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;
  for (const std::int64_t example : examples) {
    const auto first = pixels_.begin() + example * kPixels;
    pixels.insert(pixels.end(), first, first + kPixels);
    labels.push_back(labels_[example]);
  }
  const std::int64_t count = std::ssize(examples);
  return {tp::tensor(pixels, {count, 1, kSide, kSide}), tp::tensor(labels, {count})};
}

double Fashion::accuracy(const std::function<tp::Tensor(const Pictures&)>& logits) const {
  constexpr std::int64_t kBatch = 250;
  std::int64_t right = 0;
  for (std::int64_t first = 0; first < size(); first += kBatch) {
    std::vector<std::int64_t> examples(std::min(kBatch, size() - first));
    std::iota(examples.begin(), examples.end(), first);
    const auto guesses = tp::argmax(logits(pick(examples)), 1).to_vector<std::int64_t>();
    for (const std::int64_t example : examples)
      right += guesses[example - first] == labels_[example] ? 1 : 0;
  }
  return 100.0 * static_cast<double>(right) / static_cast<double>(size());
}

}  // namespace example
