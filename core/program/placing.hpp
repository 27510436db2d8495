#pragma once

// Where an equation's results lie, and where it needs its operands.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/program/program.hpp"
#include "core/tensor/sharding.hpp"

namespace topos::detail {

/// What becomes of the sharding of one axis of an operand.
struct Fate {
  enum class Kind : std::uint8_t {
    /// The axis may not be sharded.
    whole,
    /// It shards axis `label` of the result.
    kept,
    /// Each window gives a partial result. Axes with one `label` are sharded alike.
    combined,
    /// The axis lists the entries of the pattern that is operand 0, and is sharded as its rows are.
    entries,
  };

  static constexpr Fate kept(int axis) { return {Kind::kept, axis}; }
  static constexpr Fate combined(int label = 0) { return {Kind::combined, label}; }

  Kind kind = Kind::whole;
  int label = 0;

  bool operator==(const Fate&) const = default;
};

/// A primitive's placement rule.
struct AxisMap {
  /// For each operand, one for each axis. Those that are left out are whole.
  std::vector<std::vector<Fate>> fates;
  /// For a reshape, in place of `fates`: shards follow the row-major positions that they hold.
  bool by_position = false;
  /// The result lists the entries of the pattern that is operand 0.
  bool gives_entries = false;

  /// Each axis of each operand is the same axis of the result.
  static AxisMap aligned(std::span<const Form> operands);
  /// The same, but `axis` is whole.
  static AxisMap all_but(int axis, std::span<const Form> operands);
};

/// For a primitive that works on any shape alike.
AxisMap elementwise_sharding(const Application& at);
/// For a primitive whose axis 1 must be whole.
AxisMap rows_sharding(const Application& at);
/// For a primitive whose attribute, a `T`, names the one `axis` that must be whole.
template <class T>
AxisMap whole_axis_sharding(const Application& at) {
  return AxisMap::all_but(at.attribute<T>().axis, at.x);
}
/// For a primitive of a `Reduction`.
AxisMap reduction_sharding(const Application& at);

/// How the devices of one set divide the work of an equation.
class EquationSharding {
 public:
  /// Joins the shardings of the operands, of which the committed ones lie on `devices`. Throws
  /// InputError, with the call of `to` that mends it, if one of them disagrees.
  EquationSharding(const Application& at, Shape result, const DeviceSet& devices);

  /// Where the result lies, once any partial ones are combined.
  Sharding result() const;
  /// The sharded axes that give partial results, on the mesh of `result`. Their axes are labels.
  const std::vector<ShardedAxis>& combined() const { return combined_; }
  Sharding needed(std::size_t operand) const;

  /// Computes only the windows of `finer`, if the primitive can. Gives whether it does.
  bool narrow_to(const Sharding& finer);

 private:
  /// Gives false if the sharding cannot be followed.
  bool follow(std::size_t operand, const ShardedAxis& sharded);
  Fate fate(std::size_t operand, int axis) const;

  AxisMap map_;
  std::vector<Form> operands_;
  Shape shape_;
  Sharding kept_;
  std::vector<ShardedAxis> combined_;
};

/// The devices of the committed operands. Throws InputError if they differ.
std::optional<DeviceSet> common_devices(std::string_view operation, std::span<const Form> operands);

/// The forms of an equation's results, with their placements. If the equation lies on a set of
/// devices, the bodies in `attributes` are given the placements that follow from the operands'.
std::vector<Form> placed_results(const Primitive& primitive, Attributes& attributes,
                                 std::span<const Form> operands);

/// That for an equation with bodies, whatever it lies on.
std::vector<Form> place_bodies(const Primitive& primitive, Attributes& attributes,
                               std::span<const Form> operands);

/// A placement with the sharded axes of both, if there is one.
std::optional<Placement> joined(const Placement& first, const Placement& second,
                                const Shape& shape);

}  // namespace topos::detail
