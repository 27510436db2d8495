// The circuit interpreter. A lane is a record, so each runs the reference's own sums. An
// instruction is decoded once for several vectors, whose sums stay in registers from term to term.
// It is bound by the loads and stores of slots.

#include <bit>

#include "backends/cpu/circuit.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_circuit.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

using kernels::Action;
using kernels::Instruction;

using Floats = Tag<float>;
using Vector = hn::Vec<Floats>;
constexpr int kWidth = kLanes<Floats>;
/// A sum and a left form take half the registers.
constexpr int kLargestTile = kRegisters / 4;

/// The gate's sum is never -0.
HWY_INLINE Vector rectified(Vector x) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // This instruction gives its second operand if that is NaN.
  return hn::Max(hn::Zero(Floats{}), x);
#else
  return hn::IfThenZeroElse(hn::Le(x, hn::Zero(Floats{})), x);
#endif
}

/// The actions that are too long or too rare to be written out for each size of tile. `size` is the
/// records of a slot.
class TableActions {
 public:
  TableActions(const CircuitTile& tile, const Instruction& now, std::int64_t size)
      : tile_(tile),
        now_(now),
        size_(size),
        table_(tile.tables + now.slots[2]),
        length_(static_cast<std::int64_t>(now.weights[2])),
        target_(slot(now.control >> Instruction::kTargetShift)) {}

  HWY_NOINLINE void run(const float* sums) const {
    switch (action_of(now_)) {
      case Action::lookup:
        return read<true>(sums);
      case Action::read:
        return read<false>(sums);
      case Action::gather:
        return gather();
      case Action::load:
      case Action::save:
        return transfer(tile_, now_, size_);
      default:
        return resolve();
    }
  }

 private:
  float* slot(std::uint32_t number) const { return tile_.slots + number * size_; }

  /// For the vector of records at `first`.
  template <bool kConstants>
  HWY_INLINE Vector entry_at(Vector index, std::int64_t first) const {
    const Floats floats;
    const hn::RebindToSigned<Floats> integers;
    const Vector length = hn::Set(floats, now_.weights[2]);
    // NaN takes the place below the table.
    const Vector inside = hn::IfThenElse(hn::Ge(index, hn::Zero(floats)), hn::Min(index, length),
                                         hn::Set(floats, -1));
    const auto entry = hn::GatherIndex(integers, reinterpret_cast<const std::int32_t*>(table_) + 1,
                                       hn::ConvertTo(integers, inside));
    if constexpr (kConstants) return hn::BitCast(floats, entry);
    const auto start = hn::ShiftLeftSame(entry, std::countr_zero<std::uint64_t>(size_));
    return hn::GatherIndex(floats, tile_.slots + first, hn::Add(start, hn::Iota(integers, 0)));
  }

  template <bool kConstants>
  void read(const float* sums) const {
    for (std::int64_t first = 0; first < size_; first += kWidth) {
      const Vector index = hn::LoadU(Floats{}, sums + first);
      const Vector found = entry_at<kConstants>(index, first);
      hn::StoreU(hn::IfThenElse(hn::Eq(index, index), found, index), Floats{}, target_ + first);
    }
  }

  void gather() const {
    const Floats floats;
    for (std::int64_t first = 0; first < size_; first += kWidth) {
      Vector found = entry_at<false>(hn::LoadU(floats, slot(now_.slots[0]) + first), first);
      if (now_.slots[1] != kernels::kZeroSlot)
        found = hn::Mul(found, hn::LoadU(floats, slot(now_.slots[1]) + first));
      hn::StoreU(hn::Add(hn::Set(floats, now_.bias), found), floats, target_ + first);
    }
  }

  void resolve() const {
    const bool locates = action_of(now_) == Action::locate;
    double totals[kLargestTile * kWidth];
    std::fill_n(totals, size_, 0.0);
    for (std::int64_t position = 0; position < length_; ++position) {
      const float* bits = slot(table_[position]);
      const double weight = locates ? static_cast<double>(position) : 1;
      for (std::int64_t i = 0; i < size_; ++i) totals[i] += weight * bits[i];
    }
    const auto last = static_cast<double>(length_ - 1);
    for (std::int64_t i = 0; i < size_; ++i) {
      const auto position = static_cast<int>(totals[i] >= 0 ? std::min(totals[i], last) : 0);
      target_[i] = locates ? static_cast<float>(position) : static_cast<float>(totals[i]);
    }
  }

  const CircuitTile& tile_;
  const Instruction& now_;
  std::int64_t size_;
  const std::uint32_t* table_;
  std::int64_t length_;
  float* target_;
};

template <int kVectors>
class Interpreter {
 public:
  static void run(const CircuitTile& tile) {
    Interpreter self(tile.slots);
    for (const Instruction& now : tile.instructions) {
      self.add_terms(now);
      self.act(tile, now);
    }
  }

 private:
  static constexpr std::int64_t kSize = kVectors * kWidth;

  HWY_INLINE explicit Interpreter(float* slots) : slots_(slots) { clear(); }

  HWY_INLINE void clear() {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) sum_[v] = left_[v] = hn::Zero(Floats{});
  }

  /// A fused multiply-add has the same result where the product is exact.
  template <int kTerms, bool kUnitWeights>
  HWY_INLINE void add(const Instruction& now) {
    TOPOS_UNROLL
    for (int term = 0; term < kTerms; ++term) {
      const Vector weight = hn::Set(Floats{}, now.weights[term]);
      const float* input = slots_ + now.slots[term] * kSize;
      TOPOS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vector x = hn::LoadU(Floats{}, input + v * kWidth);
        sum_[v] =
            kUnitWeights ? hn::MulAdd(weight, x, sum_[v]) : hn::Add(sum_[v], hn::Mul(weight, x));
      }
    }
  }

  HWY_INLINE void add_terms(const Instruction& now) {
    if ((now.control & Instruction::kContinues) == 0) {
      TOPOS_UNROLL
      for (Vector& sum : sum_) sum = hn::Set(Floats{}, now.bias);
    }
    constexpr std::uint32_t kUnit = Instruction::kUnitWeights >> Instruction::kTermsShift;
    switch (now.control >> Instruction::kTermsShift & (2 * kUnit - 1)) {
      case 1:
        return add<1, false>(now);
      case 2:
        return add<2, false>(now);
      case 3:
        return add<3, false>(now);
      case kUnit + 1:
        return add<1, true>(now);
      case kUnit + 2:
        return add<2, true>(now);
      case kUnit + 3:
        return add<3, true>(now);
      default:
        return;
    }
  }

  template <Action kAction>
  HWY_INLINE static Vector finished(Vector sum, Vector left) {
    const Vector zero = hn::Zero(Floats{});
    const Vector shift = hn::Set(Floats{}, kernels::kBooleanShift);
    if (kAction == Action::relu) return rectified(sum);
    if (kAction == Action::reglu) return hn::Mul(left, rectified(sum));
    if (kAction == Action::product) return hn::Mul(left, sum);
    if (kAction == Action::if_positive) return hn::IfThenElseZero(hn::Gt(sum, zero), left);
    if (kAction == Action::if_not_negative) return hn::IfThenElseZero(hn::Ge(sum, zero), left);
    return kAction == Action::boolean ? hn::Sub(hn::Add(sum, shift), shift) : sum;
  }

  template <Action kAction>
  HWY_INLINE void store(float* target) const {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(finished<kAction>(sum_[v], left_[v]), Floats{}, target + v * kWidth);
  }

  HWY_INLINE void act(const CircuitTile& tile, const Instruction& now) {
    float* target = slots_ + (now.control >> Instruction::kTargetShift) * kSize;
    switch (action_of(now)) {
      case Action::carry:
        return;
      case Action::hold:
        TOPOS_UNROLL
        for (int v = 0; v < kVectors; ++v) left_[v] = sum_[v];
        return;
      case Action::store:
        return store<Action::store>(target);
      case Action::relu:
        return store<Action::relu>(target);
      case Action::reglu:
        return store<Action::reglu>(target);
      case Action::product:
        return store<Action::product>(target);
      case Action::if_positive:
        return store<Action::if_positive>(target);
      case Action::if_not_negative:
        return store<Action::if_not_negative>(target);
      case Action::boolean:
        return store<Action::boolean>(target);
      default:
        HWY_ALIGN float sums[kSize];
        store<Action::store>(sums);
        TableActions(tile, now, kSize).run(sums);
        // So that no register is saved around the call.
        return clear();
    }
  }

  float* slots_;
  Vector sum_[kVectors];
  Vector left_[kVectors];
};

template <int kVectors = kLargestTile>
CircuitLoop loop_within(std::int64_t records) {
  if constexpr (kVectors > 1) {
    if (kVectors * kWidth > records) return loop_within<kVectors / 2>(records);
  }
  return {kVectors * kWidth, Interpreter<kVectors>::run};
}

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
auto topos::detail::cpu::circuit_loop(Target target, std::int64_t records) -> CircuitLoop {
  return TOPOS_FOR_TARGET(target, loop_within<>)(records);
}
#endif
