#include "backends/cpu/product.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include <fmt/format.h>

#include "backends/cpu/cache.hpp"

namespace topos::detail::cpu {
namespace {

/// A chunk of the right factor then takes 256 kB, within L2.
constexpr std::int64_t kPanelBytes = 1024;
/// With more rows than this, blocks would pack the same right factor again and again.
constexpr std::int64_t kManyRows = 1024;
constexpr std::int64_t kMostPackedBytes = std::int64_t{32} << 20;
/// Terms at least this many bytes apart crowd into a few sets of the cache.
constexpr std::int64_t kFarApart = 512;

/// In a weight gradient the terms range over this many times more of the image than the rows do.
constexpr std::int64_t kDeep = 4;

/// Divides `total` into even blocks of whole tiles.
std::int64_t block_length(std::int64_t total, std::int64_t most, std::int64_t tile) {
  return divide_up(divide_up(total, divide_up(total, most)), tile) * tile;
}

/// As few tiles as cover the columns, each as narrow as it then can be.
std::int64_t tile_width(std::int64_t columns, std::int64_t lanes, std::int64_t most_vectors) {
  const std::int64_t vectors = divide_up(columns, lanes);
  return divide_up(vectors, divide_up(vectors, most_vectors)) * lanes;
}

template <class T>
bool all_finite(std::span<const T> values) {
  // A count, since a search that stops early is not vectorised.
  std::uint32_t others = 0;
  for (const T value : values) others += !std::isfinite(value);
  return others == 0;
}

/// How far apart the columns of a right factor lie, if it is read in place and transposed.
std::optional<std::int64_t> stride_of_columns(const MatmulStep& step) {
  const Expression::Node* load = step.right.only_load();
  if (load == nullptr || load->access.axes.size() < 2) return std::nullopt;
  const Access::Axis columns = load->access.axes.back();
  const bool is_transposed =
      columns.length == step.columns && load->access.axes.end()[-2] == Access::Axis{step.depth, 1};
  return is_transposed ? std::optional(columns.stride) : std::nullopt;
}

std::int64_t last_stride(const Access& access) {
  return access.axes.empty() ? 1 : access.axes.back().stride;
}

}  // namespace

template <class T>
Product<T>::Product(const MatmulStep& step, const Context& context)
    : step_(step),
      loops_(std::get<ProductLoops<T>>(product_loops(context.target))),
      tile_columns_(tile_width(step.columns, loops_.lanes, loops_.most_tile_vectors)),
      stride_(block_length(step.columns, kPanelBytes / sizeof(T), tile_columns_)),
      across_(divide_up(step.columns, stride_)),
      left_(step.left, context.target, step.depth),
      right_(step.right, context.target, step.depth * step.columns),
      column_stride_(stride_of_columns(step)),
      transpose_(transposer(context.target, sizeof(T))) {
  const Expression::Node* load = step.left.only_load();
  if (step.left_patches) {
    places_ = step.left_patches->padded;
    reading_ = step.depth > kDotChunk && places_.columns.ascends() &&
                       places_.columns.position(step.depth - 1) >
                           kDeep * places_.rows.position(step.batch * step.rows - 1)
                   ? Left::in_chunk_bands
                   : Left::in_bands;
    bands_.emplace(step.left, *step.left_patches, step.depth, context.target);
  } else if (const auto split =
                 load != nullptr ? split_at(load->access, step.depth) : std::nullopt) {
    places_ = *split;
    if (std::abs(last_stride(places_.columns)) < kFarApart / std::int64_t{sizeof(T)}) {
      reading_ = Left::in_place;
    } else if (last_stride(places_.rows) == 1) {
      reading_ = Left::transposed;
    }
  }

  // A factor that would mostly be padding, or that the batch repeats, is not worth packing whole.
  const Expression::Node& right = step.right.nodes.front();
  if (right.access.repeats()) return;
  const bool is_small =
      panels() * step.depth * stride_ <= kMostPackedBytes / std::int64_t{sizeof(T)};
  if (context.plan.locations[right.value].kind == Location::Kind::constant &&
      2 * step.columns >= tile_columns_) {
    packing_ = Packing::once;
    constant_ = pack_all(context.constants_frame);
  } else if (step.rows > kManyRows && is_small) {
    packing_ = Packing::each_call;
  }
}

template <class T>
std::string Product<T>::remark() const {
  constexpr std::array kReadings{"in place", "in bands", "in a band for each chunk", "copied",
                                 "transposed"};
  constexpr std::array kPackings{"once", "at each call", "by each block"};
  return fmt::format("register tiles of {} x {}; left {}, right packed {}", kTileRows,
                     tile_columns_, kReadings.at(static_cast<std::size_t>(reading_)),
                     kPackings.at(static_cast<std::size_t>(packing_)));
}

// Tile after tile, and within a tile term after term.
template <class T>
void Product<T>::pack(const Frame& frame, Strips::Evaluator& right, std::int64_t panel, Piece terms,
                      T* out) const {
  const Piece columns = columns_of(panel);
  const std::int64_t first = (matrix_of(panel) * step_.depth + terms.begin) * step_.columns;
  if (column_stride_) {
    const Expression::Node& load = *step_.right.only_load();
    const T* corner = reinterpret_cast<const T*>(frame.address(load.value)) +
                      load.access.position(first + columns.begin);
    for (std::int64_t tile = 0; tile * tile_columns_ < columns.count; ++tile) {
      const Piece some(tile, tile_columns_, columns.count);
      T* to = out + some.begin * terms.count;
      if (some.count < tile_columns_) std::fill_n(to, terms.count * tile_columns_, T{});
      transpose_({some.count, terms.count, corner + some.begin * *column_stride_, *column_stride_,
                  to, tile_columns_});
    }
    return;
  }
  constexpr std::int64_t kRowsAhead = 4;
  // Whole rows are read a strip at a time.
  const std::int64_t together = across_ == 1 ? kStrip / step_.columns : 1;
  for (std::int64_t begin = 0; begin < terms.count; begin += together) {
    const std::int64_t end = std::min(begin + together, terms.count);
    // Each piece of a wide row starts a new stream, which the processor is slow to pick up.
    if (across_ > 1 && begin + kRowsAhead < terms.count)
      right.prefetch(first + (begin + kRowsAhead) * step_.columns + columns.begin, columns.count);
    const auto* row = static_cast<const T*>(
        right.read(first + begin * step_.columns + columns.begin, (end - begin) * columns.count));
    for (std::int64_t k = begin; k < end; ++k, row += columns.count) {
      loops_.pack_row(row, columns.count, tile_columns_, out + k * tile_columns_,
                      terms.count * tile_columns_);
    }
  }
}

template <class T>
bool Product<T>::can_skip() const {
  constexpr std::int64_t kLeastVectors = 4;
  if (loops_.live_tile == nullptr || stride_ < kLeastVectors * loops_.lanes) return false;
  if (places_.columns.axes.empty() || reading_ == Left::copied) return false;
  const Access::Axis terms = places_.columns.axes.back();
  return terms.stride == 1 && (terms.length % kTermGroup == 0 || terms.length == step_.depth);
}

template <class T>
auto Product<T>::pack_all(const Frame& frame) const -> Packed {
  auto packed = std::make_shared<HostBuffer>(panels() * step_.depth * stride_ * sizeof(T));
  std::atomic<bool> lets_skip = can_skip();
  parallel(panels() * chunks(), static_cast<std::int64_t>(packed->bytes()), [&](Tasks& tasks) {
    Strips::Evaluator right(right_, frame);
    while (const auto task = tasks.next()) {
      const std::int64_t panel = *task / chunks();
      const Piece terms(*task % chunks(), kDotChunk, step_.depth);
      T* chunk = packed->template data<T>() + packed_offset(panel, terms);
      pack(frame, right, panel, terms, chunk);
      const std::int64_t width = divide_up(columns_of(panel).count, tile_columns_) * tile_columns_;
      if (lets_skip && !all_finite(std::span<const T>(chunk, terms.count * width)))
        lets_skip = false;
    }
  });
  return {packed, lets_skip};
}

template <class T>
auto Product<T>::packed(const Frame& frame) const -> Packed {
  return packing_ == Packing::each_call ? pack_all(frame) : constant_;
}

template <class T>
Product<T>::Worker::Worker(const Product& product, const Frame& frame, const Packed& packed)
    : product_(product),
      step_(product.step_),
      frame_(frame),
      packed_(packed),
      left_(product.left_, frame),
      right_(product.right_, frame),
      right_room_(packed.values ? 0
                                : product.stride_ * std::min(step_.depth, kDotChunk) * sizeof(T)) {
  if (product.bands_) {
    bands_.emplace(*product.bands_, frame);
  } else if (product.reading_ == Left::copied) {
    left_room_.emplace(kTileRows * kDotChunk * sizeof(T));
    std::iota(offsets_.begin(), offsets_.end(), 0);
  } else {
    source_ = reinterpret_cast<const T*>(frame.address(step_.left.nodes[0].value));
  }
}

template <class T>
const T* Product<T>::Worker::right_chunk(std::int64_t panel, Piece terms) {
  if (packed_.values)
    return packed_.values->template data<T>() + product_.packed_offset(panel, terms);
  if (step_.columns == product_.tile_columns_ && !product_.column_stride_) {
    // Rows of exactly one tile are packed as they stand.
    return static_cast<const T*>(right_.read((panel * step_.depth + terms.begin) * step_.columns,
                                             terms.count * step_.columns, right_room_.data()));
  }
  product_.pack(frame_, right_, panel, terms, right_room_.data<T>());
  return right_room_.data<T>();
}

template <class T>
const T* Product<T>::Worker::transpose_left(std::int64_t terms) {
  // An odd number of cache lines apart, the terms of a tile fall in every set.
  constexpr std::int64_t kLine = kCacheLineBytes / sizeof(T);
  const std::int64_t rows = std::ssize(starts_);
  const std::int64_t pitch = (divide_up(rows, kLine) | 1) * kLine;
  const std::size_t bytes = pitch * terms * sizeof(T);
  if (!left_room_ || left_room_->bytes() < bytes) left_room_.emplace(bytes);
  T* copy = left_room_->data<T>();
  for (std::int64_t begin = 0, end = 1; begin < rows; begin = end++) {
    while (end < rows && starts_[end] == starts_[end - 1] + 1) ++end;
    for (std::int64_t k = 0; k < terms; ++k)
      std::copy_n(source_ + starts_[begin] + offsets_[k], end - begin, copy + k * pitch + begin);
  }
  for (std::int64_t k = 0; k < terms; ++k) offsets_[k] = k * pitch;
  return copy;
}

template <class T>
bool Product<T>::Worker::finds_zeros(const DenseTile<T>& tile) {
  // It pays if a sixteenth of the terms go.
  constexpr int kMostMisses = 32, kLeastShare = 16;
  if (!packed_.lets_skip || tiles_to_wait_-- > 0) return false;
  product_.loops_.find_live_terms(tile, live_);
  const bool pays = (tile.depth - live_.count) * kLeastShare >= tile.depth;
  misses_ = pays ? 0 : std::min(misses_ + 1, kMostMisses);
  tiles_to_wait_ = misses_ / 2;
  return pays;
}

template <class T>
void Product<T>::Worker::multiply(std::int64_t panel, Piece rows, Piece chunks, T* sums) {
  const Left reading = product_.reading_;
  const std::int64_t columns = product_.columns_of(panel).count;
  const std::int64_t first_row = product_.matrix_of(panel) * step_.rows + rows.begin;
  const auto vectors = static_cast<int>(product_.tile_columns_ / product_.loops_.lanes);
  const T* source = source_;
  std::int64_t origin = 0;
  starts_.resize(rows.count);
  if (reading != Left::copied) product_.places_.rows.positions(first_row, starts_);
  const auto read_band = [&](std::int64_t first_offset, std::int64_t last_offset) {
    const Bands::Band band =
        bands_->read(starts_.front() + first_offset, starts_.back() + last_offset + 1);
    source = reinterpret_cast<const T*>(band.data);
    origin = band.origin;
  };
  if (reading == Left::in_bands) read_band(0, product_.bands_->reach() - 1);

  for (std::int64_t chunk = chunks.begin; chunk < chunks.end(); ++chunk) {
    const Piece terms(chunk, kDotChunk, step_.depth);
    const T* right = right_chunk(panel, terms);
    if (reading != Left::copied)
      product_.places_.columns.positions(terms.begin, std::span(offsets_).first(terms.count));
    if (reading == Left::in_chunk_bands) read_band(offsets_[0], offsets_[terms.count - 1]);
    const T* left = reading == Left::transposed ? transpose_left(terms.count) : source;
    const auto left_row = [&](std::int64_t row, int i) -> const T* {
      if (reading == Left::transposed) return left + row;
      if (reading != Left::copied) return left + (starts_[row] - origin);
      T* copy = left_room_->data<T>() + i * kDotChunk;
      left_.write((first_row + row) * step_.depth + terms.begin, terms.count, copy);
      return copy;
    };
    DenseTile<T> tile{.offsets = offsets_.data(),
                      .depth = terms.count,
                      .sums_stride = product_.stride_,
                      .first = chunk == chunks.begin,
                      .ahead = reinterpret_cast<const std::byte*>(right)};
    // The tiles of this chunk share the fetching of the next.
    if (packed_.values && chunk + 1 < chunks.end()) {
      const std::int64_t term_bytes = product_.stride_ * sizeof(T);
      tile.ahead += terms.count * term_bytes;
      tile.bytes_ahead =
          Piece(chunk + 1, kDotChunk, step_.depth).count * term_bytes /
          (divide_up(rows.count, kTileRows) * divide_up(columns, product_.tile_columns_));
    }
    const auto can_double = [&](std::int64_t row) {
      if (2 * vectors > product_.loops_.most_tile_vectors || reading == Left::copied ||
          row + 2 * kTileRows > rows.count) {
        return false;
      }
      int adjacent = 1;
      while (adjacent < 2 * kTileRows && left_row(row + adjacent, 0) == left_row(row, 0) + adjacent)
        ++adjacent;
      return adjacent == 2 * kTileRows;
    };
    for (std::int64_t row = 0; row < rows.count;) {
      const bool doubles = can_double(row);
      // Rows past the end repeat the last, and their sums are never stored.
      for (int i = 0; i < kTileRows; ++i)
        tile.left[i] = row + i < rows.count ? left_row(row + i, i) : tile.left[i - 1];
      const bool skips = !doubles && finds_zeros(tile);
      for (std::int64_t column = 0; column < columns; column += product_.tile_columns_) {
        tile.right = right + column * terms.count;
        tile.sums = sums + row * product_.stride_ + column;
        if (skips) {
          product_.loops_.live_tile(tile, live_, vectors);
        } else {
          (doubles ? product_.loops_.double_tile : product_.loops_.dense_tile)(tile, vectors);
        }
        tile.ahead += tile.bytes_ahead;
      }
      row += doubles ? 2 * kTileRows : kTileRows;
    }
  }
}

template class Product<float>;
template class Product<double>;
template class Product<std::uint32_t>;
template class Product<std::uint64_t>;

}  // namespace topos::detail::cpu
