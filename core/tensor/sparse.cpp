#include "core/tensor/sparse.hpp"

#include <algorithm>
#include <limits>

#include "core/tensor/fail.hpp"
#include "core/tensor/view.hpp"

namespace topos {

namespace detail {
namespace {

/// Tells each trace that has one of the two as an argument, from the innermost out.
void note_equal(const Tensor& first, const Tensor& second) {
  const Variable* inner = variable_of(first);
  const Variable* outer = variable_of(second);
  if (outer != nullptr && (inner == nullptr || inner->trace < outer->trace))
    return note_equal(second, first);
  if (inner == nullptr) return;
  TracedPattern& traced = *inner->pattern;
  if (outer == nullptr || outer->trace != inner->trace) {
    (outer == nullptr ? traced.is_fixed : traced.is_captive) = true;
    return note_equal(traced.given, second);
  }
  const std::size_t other = outer->pattern->position;
  if (other == traced.position || std::ranges::count(traced.equals, other) > 0) return;
  traced.equals.push_back(other);
  note_equal(traced.given, outer->pattern->given);
}

}  // namespace

SparseTensor Handles::sparse(Tensor pattern, Tensor values) {
  SparseTensor matrix;
  matrix.pattern_ = std::move(pattern);
  matrix.values_ = std::move(values);
  return matrix;
}

Tensor example_of(const Tensor& pattern) {
  const Variable* variable = variable_of(pattern);
  return variable != nullptr ? example_of(variable->pattern->given) : pattern;
}

std::int64_t read_entries(const Tensor& pattern) {
  const Variable* variable = variable_of(pattern);
  if (variable == nullptr) return pattern_of(pattern)->entries();
  // Every trace around learns of it at once, since this one may have ended, as a rule's residual's.
  variable->pattern->is_counted = true;
  return read_entries(variable->pattern->given);
}

bool is_same_pattern(const Tensor& first, const Tensor& second) {
  if (*pattern_of(example_of(first)) != *pattern_of(example_of(second))) return false;
  note_equal(first, second);
  return true;
}

void check_same_pattern(std::string_view operation, const Tensor& first, const Tensor& second) {
  if (is_same_pattern(first, second)) return;
  fail("{}: two sparse matrices ({} and {}) have their entries in different places", operation,
       form_of(example_of(first)), form_of(example_of(second)));
}

void check_sparse_sides(std::string_view operation, const Shape& shape) {
  constexpr std::int64_t kLongestSide = std::numeric_limits<std::int32_t>::max();
  if (shape.rank() != 2 || shape[0] > kLongestSide || shape[1] > kLongestSide)
    fail("{}: the shape is {}; expected two lengths below 2^31", operation, shape);
}

Tensor pattern_tensor(PatternRef pattern) {
  Form form{.dtype = DType::i32,
            .shape = {pattern->height(), pattern->width()},
            .capacity = pattern->entries(),
            .block = pattern->block()};
  return Handles::make(std::move(form), std::move(pattern));
}

const PatternRef& known_pattern(std::string_view operation, const SparseTensor& matrix) {
  const Tensor& pattern = Handles::pattern(matrix);
  if (is_traced(pattern)) {
    fail("{}: the pattern is an argument of a traced function, so it is not known yet", operation);
  }
  return pattern_of(pattern);
}

PatternRef checked_pattern(std::string_view operation, std::vector<std::int64_t> offsets,
                           std::vector<std::int32_t> columns, const Shape& shape) {
  if (std::ssize(offsets) != shape[0] + 1)
    fail("{}: found {} offsets; {} rows need {}", operation, offsets.size(), shape[0],
         shape[0] + 1);
  if (offsets.front() != 0 || offsets.back() != std::ssize(columns)) {
    fail("{}: the offsets run from {} to {}; expected 0 to {}, the number of entries", operation,
         offsets.front(), offsets.back(), columns.size());
  }
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    fail("{}: offset {} is {}, below the {} before it", operation, fall - offsets.begin(), *fall,
         fall[-1]);
  }
  const auto width = static_cast<std::int32_t>(shape[1]);
  const auto stray = std::ranges::find_if(columns, [&](auto c) { return c < 0 || c >= width; });
  if (stray != columns.end()) {
    fail("{}: entry {} is in column {}, but the matrix has {} columns", operation,
         stray - columns.begin(), *stray, width);
  }
  return std::make_shared<const Pattern>(width, std::move(offsets), std::move(columns));
}

void check_one_value_a_column(const Tensor& values, std::int64_t entries) {
  if (values.shape() != Shape{entries})
    fail("csr: the values have shape {}, but there are {} column indices", values.shape(), entries);
}

}  // namespace detail

SparseTensor csr(std::vector<std::int64_t> offsets, std::vector<std::int32_t> columns,
                 const Tensor& values, const Shape& shape) {
  using namespace detail;
  check_sparse_sides("csr", shape);
  check_one_value_a_column(values, std::ssize(columns));
  return sparse_of(checked_pattern("csr", std::move(offsets), std::move(columns), shape), values);
}

Representation SparseTensor::representation() const {
  if (detail::is_traced(values_)) return Representation(Representation::Kind::lazy_expression);
  if (detail::is_symbolic(values_)) return values_.representation();
  const std::optional<detail::BlockSides>& block = detail::form_of(pattern_).block;
  if (!block) return {Representation::Kind::sparse_tensor, Layout::contiguous, values_.placement()};
  return {Representation::Kind::sparse_tensor,
          Layout::blocked,
          values_.placement(),
          {block->rows, block->columns}};
}

std::int64_t SparseTensor::entries() const { return detail::read_entries(pattern_); }

std::span<const std::int64_t> SparseTensor::offsets() const {
  return detail::known_pattern("offsets", *this)->offsets();
}

std::span<const std::int32_t> SparseTensor::columns() const {
  return detail::known_pattern("columns", *this)->columns();
}

}  // namespace topos
