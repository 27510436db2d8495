#include "topos/layouts.hpp"

#include <numeric>

#include <gmock/gmock.h>

#include "core/tensor/view.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

/// Each element is its own row-major position.
Tensor positions(const Shape& shape) {
  std::vector<int> values(shape.elements());
  std::iota(values.begin(), values.end(), 0);
  return tensor(values, shape);
}

/// An array that every step copies, element by element.
struct PlainArray {
  std::vector<std::int64_t> lengths;
  std::vector<int> values;

  /// `source` turns coordinates in the result into coordinates here.
  template <class Source>
  void become(const std::vector<std::int64_t>& next, Source source) {
    std::vector<int> moved(Shape(next).elements());
    for (std::int64_t index = 0; index < std::ssize(moved); ++index) {
      std::vector<std::int64_t> at(next.size());
      for (std::int64_t axis = std::ssize(next) - 1, rest = index; axis >= 0; rest /= next[axis--])
        at[axis] = rest % next[axis];
      source(at);
      std::int64_t position = 0;
      for (std::size_t axis = 0; axis < lengths.size(); ++axis)
        position = position * lengths[axis] + at[axis];
      moved[index] = values[position];
    }
    *this = {next, moved};
  }
};

/// Takes one random view of both.
void take_a_view(Random& random, Tensor& x, PlainArray& plain) {
  std::vector<std::int64_t> next = plain.lengths;
  const auto axis = static_cast<int>(random.integer(0, x.rank() - 1));
  const std::int64_t length = next[axis];
  switch (random.integer(0, 3)) {
    case 0: {
      const auto other = static_cast<int>(random.integer(0, x.rank() - 1));
      Axes order(x.rank());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[axis], order[other]);
      std::swap(next[axis], next[other]);
      x = transpose(x, order);
      return plain.become(next, [&](auto& at) { std::swap(at[axis], at[other]); });
    }
    case 1: {
      const std::int64_t start = random.integer(0, length / 2);
      const std::int64_t step = random.integer(1, 3);
      next[axis] = (length - start + step - 1) / step;
      x = slice(x, axis, start, length, step);
      return plain.become(next, [&](auto& at) { at[axis] = start + at[axis] * step; });
    }
    case 2:
      x = flip(x, axis);
      return plain.become(next, [&](auto& at) { at[axis] = length - 1 - at[axis]; });
    default:
      next.insert(next.begin(), 2);
      x = broadcast_to(x, next);
      return plain.become(next, [](auto& at) { at.erase(at.begin()); });
  }
}

class Layouts : public DeviceTest {
 protected:
  std::string id(const std::string& layout) const {
    return "dense_tensor:" + layout + ":" + to_string(device());
  }
};

TEST_P(Layouts, AnyStackOfViewsTakesNoMemoryAndRunsNothing) {
  Random random(11);
  for (int trial = 0; trial < 40; ++trial) {
    const Tensor whole =
        positions({random.integer(1, 6), random.integer(1, 7), random.integer(1, 9)}).to(device());
    PlainArray plain{whole.shape().lengths(), whole.to_vector<int>()};
    const DeviceCounters before = counters(device());
    Tensor x = whole;
    for (int step = 0; step < 5; ++step) take_a_view(random, x, plain);
    EXPECT_EQ(counters(device()).launches, before.launches) << trial;
    EXPECT_EQ(counters(device()).live_bytes, before.live_bytes) << trial;
    EXPECT_EQ(x.to_vector<int>(), plain.values) << x.representation().id();
    if (device().kind() == DeviceKind::cpu) {
      EXPECT_EQ((x + 0).to_vector<int>(), plain.values) << x.representation().id();
    }
  }
}

TEST_P(Layouts, ReportTheirStridesAndTiles) {
  const Tensor x = positions({2, 3}).to(device());
  EXPECT_EQ(transpose(x).representation().id(), id("strided:[1, 3]"));
  EXPECT_EQ(flip(x, 1).representation().id(), id("strided:[3, -1]"));
  EXPECT_EQ(broadcast_to(x, {4, 2, 3}).representation().id(), id("strided:[0, 3, 1]"));
  EXPECT_EQ(unfold(x, 1, 2).representation().id(), id("strided:[3, 1, 1]"));
  EXPECT_EQ(slice(x, 0, 1, 2).representation().id(), id("contiguous"));
  EXPECT_EQ(transpose(transpose(x)).representation().id(), id("contiguous"));
  EXPECT_EQ(blocked(x.to("cpu"), {2, 2}).to(device()).representation().id(), id("blocked:[2, 2]"));
}

TEST_P(Layouts, AreReadInPlaceByMapsSumsAndProducts) {
  Random random(5);
  const Tensor a = random.tensor({24, 42}), b = random.tensor({24, 16}), row = random.tensor({17});
  const auto views = [&](const Placement& place) {
    return std::tuple(flip(transpose(slice(a.to(place), 1, 1, 41, 2)), 0),
                      blocked(b.to("cpu"), {8, 4}).to(place),
                      broadcast_to(slice(row.to(place), 0, 1, 17), {24, 16}));
  };
  const auto work = jit([](const Tensor& left, const Tensor& right, const Tensor& rows) {
    return std::vector{matmul(left, right), sum(left, {1}), right * rows};
  });
  const auto [left, right, rows] = views(device());
  const auto copied = [](const Tensor& x) {
    return tensor(x.to_vector<float>(), x.shape()).to("reference");
  };
  EXPECT_EQ(digest(work(left, right, rows)),
            digest(work(copied(left), copied(right), copied(rows))));
  if (device().kind() == DeviceKind::reference) return;
  EXPECT_EQ(work.plan(left, right, rows).steps, 3);
  EXPECT_EQ(work.plan(left, right, rows).arena_bytes, 0);
}

TEST_P(Layouts, BatchesOfOneTensorShareAPlan) {
  const Tensor data = positions({12, 3}).to(device());
  const auto twice = jit([](const Tensor& batch) { return batch * 2; });
  twice(slice(data, 0, 0, 1));
  const std::int64_t compilations = counters(device()).compilations;
  for (int first = 3; first < 36; first += 3) {
    EXPECT_THAT(twice(slice(data, 0, first / 3, first / 3 + 1)).to_vector<int>(),
                ElementsAre(2 * first, 2 * first + 2, 2 * first + 4));
  }
  EXPECT_EQ(counters(device()).compilations, compilations);
}

TEST_P(Layouts, AViewIsNeverOverwrittenAndKeepsItsBaseFromBeingDonated) {
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  Tensor base = positions({1, 3}).to(device());
  const Tensor view = flip(base, 1);
  EXPECT_THAT(twice(std::move(base)).to_vector<int>(), ElementsAreArray({0, 2, 4}));
  EXPECT_THAT(view.to_vector<int>(), ElementsAreArray({2, 1, 0}));

  const Tensor rows = positions({5, 3}).to(device());
  EXPECT_THAT(twice(slice(rows, 0, 4, 5)).to_vector<int>(), ElementsAreArray({24, 26, 28}));
  EXPECT_EQ(rows.to_vector<int>().back(), 14);
}

TEST_P(Layouts, AViewCarriesTheFaultOfItsBase) {
  const auto checked = jit([](const Tensor& x) {
    require(x < 3, "too large");
    return x;
  });
  const Tensor x = positions({8}).to(device());
  EXPECT_THAT(thrown<RequireError>([&] { slice(checked(x), 0, 4, 8).to_vector<int>(); }),
              HasSubstr("too large"));
}

TOPOS_ON_SETUPS(Layouts, all_setups());

TEST(Views, TheLastHandleToABaseLendsItsBufferToAResult) {
  Tensor view = transpose(positions({2, 3}).to("cpu") + 0);
  const std::weak_ptr buffer = detail::buffer_on(detail::base_of(view), "cpu");
  const auto product = jit([](const Tensor& x) { return cumsum(x * 2, 0) + cumsum(x, 1); });
  const Tensor result = product(std::move(view));
  EXPECT_THAT(result.to_vector<int>(), ElementsAreArray({0, 9, 3, 19, 8, 31}));
  EXPECT_EQ(buffer.lock(), detail::buffer_on(result, "cpu"));
}

TEST(Views, AreNotWhatALoopsStateStartsAsOrBecomes) {
  const auto transposing = jit([](const Tensor& x) { return transpose(x); });
  EXPECT_EQ(transposing(positions({2, 3}).to("cpu")).representation().layout(), Layout::contiguous);
  EXPECT_EQ(zeros({2, 3}).representation().layout(), Layout::contiguous);
}

TEST(Views, ASiteTracesOnceAndTakesAnyNumberOfLayouts) {
  int traces = 0;
  const auto total = jit([&](const Tensor& x) { return ++traces, sum(x); });
  const Tensor line = positions({64}).to("cpu");
  for (int step = 1; step <= 20; ++step)
    EXPECT_EQ(total(slice(line, 0, 0, 2 * step + 1, step)).item<int>(), 3 * step);
  EXPECT_EQ(traces, 1);
}

TEST(Views, CanBeCapturedDifferentiatedAndUsedAsSparseValues) {
  const Tensor w = transpose(tensor<float>({1, 2, 3, 4}, {2, 2}).to("cpu"));
  const auto loss = [&](const Tensor& x) { return sum(x * x * w); };
  EXPECT_THAT(jit(grad(loss))(flip(w, 0)).to_vector<float>(), ElementsAreArray({4, 24, 4, 24}));
  const SparseTensor diagonal = csr({0, 1, 2}, {0, 1}, flip(tensor<float>({2, 3}, {2}), 0), {2, 2});
  const auto apply = jit([](const SparseTensor& a, const Tensor& x) { return matmul(a, x); });
  EXPECT_THAT(apply(diagonal, w).to_vector<float>(), ElementsAreArray({3, 9, 4, 8}));
}

TEST(Views, ContiguousLetsGoOfTheRest) {
  const std::int64_t before = counters("cpu").live_bytes;
  const Tensor part = contiguous(slice(positions({1000}).to("cpu"), 0, 8, 10));
  EXPECT_THAT(part.to_vector<int>(), ElementsAreArray({8, 9}));
  EXPECT_EQ(counters("cpu").live_bytes - before, 8);
}

TEST(Views, CanBeSplitOrMeetSplitValues) {
  const Placement rows = Placement::split({"cpu:0", "cpu:1"}, 0);
  const Tensor x = positions({3, 4});
  for (const Tensor& view : {flip(transpose(positions({4, 3})), 1), blocked(x, {2, 2}),
                             broadcast_to(positions({4}), {3, 4})}) {
    const Tensor copy = tensor(view.to_vector<int>(), view.shape());
    const auto add = jit([](const Tensor& a, const Tensor& b) { return a + b; });
    EXPECT_EQ(digest(parts(view.to(rows))), digest(parts(copy.to(rows))));
    EXPECT_EQ(digest({view.to("cpu").to(rows)}), digest({copy}));
    EXPECT_EQ(digest({x.to(rows) + view}), digest({x + copy}));
    EXPECT_EQ(digest({add(x.to(rows), view)}), digest({x + copy}));
    EXPECT_EQ(digest({jit([&](const Tensor& a) { return a + view; })(x.to(rows))}),
              digest({x + copy}));
  }
  EXPECT_EQ(digest({transpose(x.to(rows))}), digest({transpose(x)}));
  const Tensor joined =
      from_parts({flip(slice(x, 0, 0, 2), 1), flip(slice(x, 0, 2, 3), 1)}, {3, 4}, rows);
  EXPECT_EQ(digest({joined + 0}), digest({flip(x, 1)}));
  EXPECT_THAT(thrown([&] { blocked(x.to(rows), {2, 2}); }), HasSubstr("expected one device"));
  EXPECT_THAT(thrown([&] { lend(x.to(rows)); }), HasSubstr("expected data on one device"));
}

TEST(SymbolicTensors, CanBeSplitAndArePlannedAsDataIs) {
  const Placement rows = Placement::split({"cpu:0", "cpu:1"}, 0);
  const auto loss = [](const Tensor& w, const Tensor& x) { return sum(tanh(matmul(x, w))); };
  const auto real = jit(grad(loss)), imagined = jit(grad(loss));
  const Tensor w = symbolic({4, 3}), x = transpose(symbolic({4, 5})).to(rows);
  EXPECT_EQ(x.placement(), ones({5, 4}).to(rows).placement());
  EXPECT_EQ(imagined.plan(w, x).text, real.plan(ones({4, 3}), ones({5, 4}).to(rows)).text);
  EXPECT_EQ(imagined(w, x).representation().id(), "symbolic");
  EXPECT_EQ((x + 1).placement(), x.placement());
  EXPECT_THAT(thrown([&] { parts(x); }), HasSubstr("symbolic"));
  EXPECT_THAT(thrown([&] { x.to("cpu").to_vector<float>(); }), HasSubstr("symbolic"));
}

TEST(BlockedTensors, LieTileByTileWithZerosAtTheEdges) {
  const Tensor x = blocked(positions({3, 3}).to("cpu"), {2, 2});
  EXPECT_THAT(detail::base_of(x).to_vector<int>(),
              ElementsAreArray({0, 1, 3, 4, 2, 0, 5, 0, 6, 7, 0, 0, 8, 0, 0, 0}));
  EXPECT_THAT(transpose(x).to_vector<int>(), ElementsAreArray({0, 3, 6, 1, 4, 7, 2, 5, 8}));
  EXPECT_THAT(thrown([&] { blocked(x, {2, 0}); }), HasSubstr("the tile is [2, 0]"));
  EXPECT_THAT(thrown([&] { blocked(x, {1, 1, 1}); }), HasSubstr("the tensor is i32[3, 3]"));

  Random random(3);
  for (int trial = 0; trial < 30; ++trial) {
    const Tensor plain = positions({2, random.integer(1, 9), random.integer(1, 9)}).to("cpu");
    const Tensor tiled = blocked(plain, std::vector(random.integer(1, 3), random.integer(1, 4)));
    EXPECT_EQ((tiled + 0).to_vector<int>(), plain.to_vector<int>()) << tiled.representation().id();
  }
}

TEST(SymbolicTensors, AreTracedAndPlannedAsDataIs) {
  const auto loss = [](const Tensor& w, const Tensor& x) { return sum(tanh(matmul(x, w))); };
  const Tensor w = ones({4, 3}).to("cpu"), x = ones({5, 4});
  const auto real = jit(grad(loss)), imagined = jit(grad(loss));
  EXPECT_EQ(imagined.plan(symbolic({4, 3}).to("cpu"), symbolic({5, 4})).text, real.plan(w, x).text);

  const DeviceCounters before = counters("cpu");
  const Tensor huge = grad(loss)(symbolic({1 << 20, 1 << 20}).to("cpu"),
                                 transpose(symbolic({1 << 20, 64}).to("cpu")));
  EXPECT_EQ(huge.shape(), (Shape{1 << 20, 1 << 20}));
  EXPECT_EQ(huge.representation().id(), "symbolic");
  EXPECT_EQ(counters("cpu").launches, before.launches);
}

TEST(SymbolicTensors, HaveNoElementsToReadOrCapture) {
  const Tensor x = symbolic({2}, DType::i32).to("cpu");
  EXPECT_THAT(thrown([&] { flip(x, 0).to_vector<int>(); }), HasSubstr("symbolic tensor (i32[2])"));
  const auto add = jit([&](const Tensor& y) { return x + y; });
  EXPECT_THAT(add.program(positions({2})).text, HasSubstr("add"));
  EXPECT_THAT(thrown([&] { add(positions({2})); }), HasSubstr("captured"));
  EXPECT_EQ(testing::PrintToString(x), "i32[2] (symbolic)\n");
}

}  // namespace
}  // namespace topos::test
