#include "core/circuit/source_check.hpp"

#include <algorithm>
#include <map>

#include "core/circuit/builder.hpp"
#include "core/ops/support.hpp"

namespace topos::detail::circuit {
namespace {

template <class Get>
Tensor for_each_source(std::span<const Bounds> sources, Get get) {
  const auto values = map_to_vector(sources, get);
  if (std::ranges::count(values, values[0]) < std::ssize(values))
    return tensor(values, {std::ssize(values)});
  return scalar(get(sources[0]));
}

}  // namespace

SourceCheck::SourceCheck(std::span<const Bounds> sources) {
  const auto test_unless = [&](auto is_exempt) {
    Test test{!std::ranges::all_of(sources, is_exempt)};
    if (test.is_used && std::ranges::any_of(sources, is_exempt))
      test.exempt = for_each_source(sources, is_exempt);
    return test;
  };
  range_test_ = test_unless([](const Bounds& source) { return source == Bounds{}; });
  grid_test_ = test_unless([](const Bounds& source) { return !source.is_exact(); });
  if (!range_test_.is_used) return;
  min_ = for_each_source(sources, [](const Bounds& source) { return source.min; });
  max_ = for_each_source(sources, [](const Bounds& source) { return source.max; });
  if (std::ranges::any_of(sources, [](const Bounds& s) { return s.is_exact() && s.grid != 1; }))
    grid_ = for_each_source(sources, [](const Bounds& source) { return source.grid; });

  std::map<std::tuple<float, float, float>, std::int64_t> lines;
  lines_ = for_each_source(sources, [&](const Bounds& source) {
    const auto [line, is_new] =
        lines.try_emplace({source.min, source.max, source.grid}, std::ssize(lines));
    if (is_new) expectations_ += to_string(source) + '\n';
    return line->second << 32;
  });
}

void SourceCheck::operator()(const Tensor& records) const {
  if (!range_test_.is_used) return;
  const auto passes = [](const Test& test, const Tensor& holds) {
    return test.exempt ? holds | *test.exempt : holds;
  };
  const Tensor x = detach(records);
  Tensor holds = passes(range_test_, (x >= min_) & (x <= max_));
  if (grid_test_.is_used) {
    const Tensor below = grid_ ? topos::floor(x / *grid_) * *grid_ : topos::floor(x);
    holds = holds & passes(grid_test_, below == x);
  }
  const Tensor found = cast(bitcast(x, DType::u32), DType::i64) | lines_;
  bind_all(kRequire, Message{.text = expectations_, .operation = "circuit", .of_sources = true},
           std::array{holds, found});
}

}  // namespace topos::detail::circuit
