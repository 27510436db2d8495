// NumPy's and SciPy's .npz archives.

#include <algorithm>

#include "core/tensor/state.hpp"
#include "io/formats/foreign.hpp"
#include "io/formats/formats.hpp"
#include "io/formats/zip.hpp"

namespace topos::io {

namespace {

constexpr std::string_view kArrayExtension = ".npy";

Tensor read_member(Zip& zip, const std::string& member) {
  if (!zip.members().contains(member))
    detail::fail("{}: the sparse array lacks its part {}", zip.name(), excerpt(member));
  InputFile file = zip.unpack(member);
  return read_npy(file);
}

/// Reads what `scipy.sparse.save_npz` wrote, as a matrix whose columns are the last axis.
class ScipyReader {
 public:
  ScipyReader(Zip& zip, const TextOptions& options)
      : zip_(zip),
        shape_(stored_shape(zip.name(), integers("shape"))),
        data_(read_member(zip, "data.npy")),
        values_(values_of(zip.name(), data_, options.dtype)),
        entries_(zip.name(), dtype_of(values_)) {
    expect(shape_.rank() > 0, "a shape with an axis");
    width_ = shape_[-1];
    for (int axis = 0; axis + 1 < shape_.rank() && height_ <= kLongestSide; ++axis)
      height_ *= std::min(shape_[axis], kLongestSide + 1);
    check_size(zip.name(), height_, width_, options);
  }

  const Shape& shape() const { return shape_; }

  FileMatrix read(const std::string& layout) {
    if (layout == "coo") {
      read_coordinates();
    } else if (layout == "dia") {
      read_diagonals();
    } else if (layout == "csr" || layout == "csc") {
      expect(data_.rank() == 1, "data with one axis");
      read_compressed(1, 1, layout == "csc");
    } else if (layout == "bsr") {
      expect(data_.rank() == 3, "data with three axes");
      read_compressed(data_.shape()[1], data_.shape()[2], false);
    } else {
      detail::fail("{}: expected the sparse format csr, csc, coo, bsr or dia, found {}",
                   zip_.name(), excerpt(layout));
    }
    return entries_.compress(height_, width_);
  }

 private:
  void expect(bool holds, std::string_view what) const {
    if (!holds) detail::fail("{}: the sparse array is malformed: expected {}", zip_.name(), what);
  }

  std::vector<std::int64_t> integers(const std::string& part) const {
    const Tensor array = read_member(zip_, part + std::string(kArrayExtension));
    return std::get<std::vector<std::int64_t>>(values_of(zip_.name(), array, DType::i64));
  }

  std::int64_t checked_index(std::int64_t index, std::int64_t length) const {
    if (index < 0 || index >= length) {
      detail::fail("{}: the sparse array has the index {} on an axis of length {}", zip_.name(),
                   index, length);
    }
    return index;
  }

  void read_coordinates() {
    const std::int64_t count = data_.shape().elements();
    const bool has_list = zip_.members().contains("coords.npy");
    std::vector<std::int64_t> indices = integers(has_list ? "coords" : "row");
    if (!has_list) {
      expect(std::ssize(indices) == count, "a row for each value");
      // Releases before `coords` gave a vector the row 0.
      if (shape_.rank() == 1) indices.clear();
      std::ranges::copy(integers("col"), std::back_inserter(indices));
    }
    expect(std::ssize(indices) == shape_.rank() * count, "an index on each axis for each value");
    const int last = shape_.rank() - 1;
    const auto index = [&](int axis, std::int64_t entry) {
      return checked_index(indices[axis * count + entry], shape_[axis]);
    };
    entries_.reserve(count);
    for (std::int64_t entry = 0; entry < count; ++entry) {
      std::int64_t row = 0;
      for (int axis = 0; axis < last; ++axis) row = row * shape_[axis] + index(axis, entry);
      entries_.add(row, index(last, entry), values_, entry);
    }
  }

  /// Element j of a diagonal lies in column j. As in SciPy, its zeros are no entries.
  void read_diagonals() {
    const std::vector<std::int64_t> offsets = integers("offsets");
    expect(data_.rank() == 2 && data_.shape()[0] == std::ssize(offsets),
           "a row of data for each offset");
    const std::int64_t length = data_.shape()[1];
    for (std::int64_t diagonal = 0; diagonal < std::ssize(offsets); ++diagonal) {
      const std::int64_t offset = std::clamp(offsets[diagonal], -height_, width_);
      const std::int64_t end = std::min({length, width_, height_ + offset});
      for (std::int64_t column = std::max<std::int64_t>(offset, 0); column < end; ++column) {
        entries_.add(column - offset, column, values_, diagonal * length + column);
        entries_.drop_zero();
      }
    }
  }

  /// Lines of blocks, which are rows unless they are `by_columns`.
  void read_compressed(std::int64_t block_height, std::int64_t block_width, bool by_columns) {
    expect(block_height > 0 && block_width > 0 && height_ % block_height == 0 &&
               width_ % block_width == 0,
           "blocks that divide the shape");
    const std::int64_t lines = by_columns ? width_ : height_ / block_height;
    const std::int64_t length = by_columns ? height_ : width_ / block_width;
    const std::vector<std::int64_t> offsets = integers("indptr");
    const std::vector<std::int64_t> indices = integers("indices");
    expect(std::ssize(indices) == data_.shape()[0], "an index for each value");
    expect(std::ssize(offsets) == lines + 1 && offsets.front() == 0 &&
               std::ranges::is_sorted(offsets) && offsets.back() <= std::ssize(indices),
           "an indptr that rises from 0, by a step for each line, within the indices");
    const std::int64_t block_size = block_height * block_width;
    entries_.reserve(offsets.back() * block_size);
    for (std::int64_t line = 0; line < lines; ++line) {
      for (std::int64_t block = offsets[line]; block < offsets[line + 1]; ++block) {
        const std::int64_t index = checked_index(indices[block], length);
        const std::int64_t top = (by_columns ? index : line) * block_height;
        const std::int64_t left = (by_columns ? line : index) * block_width;
        for (std::int64_t at = 0; at < block_size; ++at) {
          entries_.add(top + at / block_width, left + at % block_width, values_,
                       block * block_size + at);
        }
      }
    }
  }

  Zip& zip_;
  Shape shape_;
  Tensor data_;
  MatrixValues values_;
  Entries entries_;
  std::int64_t height_ = 1;
  std::int64_t width_ = 0;
};

/// SciPy's word for the archive's sparse array, such as "csr", if it is one.
std::optional<std::string> sparse_layout(Zip& zip) {
  for (const char* part : {"format.npy", "shape.npy", "data.npy"}) {
    if (!zip.members().contains(part)) return std::nullopt;
  }
  InputFile file = zip.unpack("format.npy");
  return read_npy_word(file);
}

FileContents sparse_contents(const std::shared_ptr<Zip>& zip, const std::string& layout) {
  const auto dense = [zip, layout](const TextOptions& options) {
    ScipyReader reader(*zip, options);
    const Tensor rows = to_dense(reader.read(layout));
    return detail::host_tensor(rows.dtype(), reader.shape(), detail::host_buffer(rows));
  };
  const auto matrix = [zip, layout](const TextOptions& options) {
    ScipyReader reader(*zip, options);
    if (reader.shape().rank() != 2)
      detail::fail("{}: expected a matrix, found the shape {}", zip->name(), reader.shape());
    return reader.read(layout);
  };
  return {{{"", dense}}, matrix};
}

}  // namespace

FileContents open_npz(const Source& source) {
  const auto zip = std::make_shared<Zip>(InputFile(source.path, Pipes::read));
  TensorReaders arrays;
  for (const auto& [member, place] : zip->members()) {
    if (member.ends_with(".pkl")) detail::fail("{}: {}", zip->name(), foreign_extension(".pkl"));
    const std::size_t suffix = member.ends_with(kArrayExtension) ? kArrayExtension.size() : 0;
    arrays[member.substr(0, member.size() - suffix)] =
        [zip, name = member](const TextOptions& /*options*/) { return read_member(*zip, name); };
  }
  const std::optional<std::string> layout = sparse_layout(*zip);
  return layout ? sparse_contents(zip, *layout) : FileContents{std::move(arrays)};
}

}  // namespace topos::io
