#include "topos/sparse.hpp"

#include <algorithm>
#include <limits>

#include "core/tensor/fail.hpp"
#include "core/tensor/state.hpp"

namespace topos {

using detail::fail;

namespace detail {

SparseTensor Handles::sparse(Tensor pattern, Tensor values) {
  SparseTensor matrix;
  matrix.pattern_ = std::move(pattern);
  matrix.values_ = std::move(values);
  return matrix;
}

std::int64_t read_entries(const Tensor& pattern) {
  const auto* variable = std::get_if<Variable>(&Handles::state(pattern).content);
  if (variable == nullptr) return pattern_of(pattern)->entries();
  variable->count->read = true;
  return variable->count->entries;
}

void check_same_pattern(std::string_view operation, const Tensor& first, const Tensor& second) {
  const bool are_known = !is_traced(first) && !is_traced(second);
  if (are_known ? *pattern_of(first) != *pattern_of(second) : form_of(first) != form_of(second)) {
    fail("{}: two sparse matrices ({} and {}) have their entries in different places", operation,
         form_of(first), form_of(second));
  }
}

}  // namespace detail

namespace {

const detail::Pattern& known_pattern(const char* operation, const Tensor& pattern) {
  if (detail::is_traced(pattern)) {
    fail("{}: the pattern is an argument of a traced function, so it is not known yet", operation);
  }
  return *detail::pattern_of(pattern);
}

void check_offsets(const std::vector<std::int64_t>& offsets, std::int64_t rows,
                   std::int64_t entries) {
  if (std::ssize(offsets) != rows + 1) {
    fail("csr: found {} offsets; {} rows need {}", offsets.size(), rows, rows + 1);
  }
  if (offsets.front() != 0 || offsets.back() != entries) {
    fail("csr: the offsets run from {} to {}; expected 0 to {}, the number of entries",
         offsets.front(), offsets.back(), entries);
  }
  const auto fall = std::ranges::is_sorted_until(offsets);
  if (fall != offsets.end()) {
    fail("csr: offset {} is {}, below the {} before it", fall - offsets.begin(), *fall, fall[-1]);
  }
}

}  // namespace

SparseTensor csr(std::vector<std::int64_t> offsets, std::vector<std::int32_t> columns,
                 const Tensor& values, const Shape& shape) {
  constexpr std::int64_t kLongestSide = std::numeric_limits<std::int32_t>::max();
  if (shape.rank() != 2 || shape[0] > kLongestSide || shape[1] > kLongestSide) {
    fail("csr: the shape is {}; expected two lengths below 2^31", shape);
  }
  const std::int64_t entries = std::ssize(columns);
  if (values.shape() != Shape{entries}) {
    fail("csr: the values have shape {}, but there are {} column indices", values.shape(), entries);
  }
  check_offsets(offsets, shape[0], entries);
  const auto width = static_cast<std::int32_t>(shape[1]);
  const auto stray = std::ranges::find_if(columns, [&](auto c) { return c < 0 || c >= width; });
  if (stray != columns.end()) {
    fail("csr: entry {} is in column {}, but the matrix has {} columns", stray - columns.begin(),
         *stray, width);
  }
  auto pattern =
      std::make_shared<const detail::Pattern>(width, std::move(offsets), std::move(columns));
  return detail::Handles::sparse(
      detail::Handles::make({DType::i32, shape, std::nullopt, entries}, std::move(pattern)),
      values);
}

Representation SparseTensor::representation() const {
  if (detail::is_traced(values_)) return {};
  return {Representation::Kind::sparse_tensor, Layout::contiguous, values_.placement()};
}

std::int64_t SparseTensor::entries() const { return detail::read_entries(pattern_); }

std::span<const std::int64_t> SparseTensor::offsets() const {
  return known_pattern("offsets", pattern_).offsets();
}

std::span<const std::int32_t> SparseTensor::columns() const {
  return known_pattern("columns", pattern_).columns();
}

}  // namespace topos
