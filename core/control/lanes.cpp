// `lanes` and `lane_index`. The vmap of their own map resolves them.

#include "core/control/support.hpp"
#include "core/program/catalog.hpp"
#include "core/program/scopes.hpp"
#include "topos/control.hpp"

namespace topos::detail {
namespace {

Marked lane_index_vmap(const Applied&, const Flags&, const Lanes& lanes) {
  return {{lanes.held ? lanes.held->source : iota(lanes.count)}, {true}};
}

constexpr ConstructRules kLaneIndexRules{
    .jvp = [](const Applied& at, Tangents) -> Duals { return {at.on({}), {Tangent()}}; },
    .vmap = lane_index_vmap,
    .if_planned = "lane_index: it is used outside the vmap that has this name"};
constexpr Primitive kLaneIndex =
    construct("lane_index", Family::call, kLaneIndexRules,
              [](const Primitive&, const Attributes&, std::span<const Form>) -> std::vector<Form> {
                return {{DType::i64, {}}};
              });

Marked lanes_vmap(const Applied& at, const Flags& has_lanes, const Lanes& lanes) {
  if (at.attribute<NamedMap>().scope != lanes.name)
    return {{move_axis(at.on(at.x)[0], 0, 1)}, {true}};
  if (lanes.held) {
    fail(
        "lanes: it is used inside an iterate, a switch_on, a cond or a counted scan where the "
        "lanes "
        "of its map may part; call it outside, or make the condition the same for all lanes");
  }
  return {{lanes.broadcast(at.x[0], has_lanes[0])}, {false}};
}

/// Each lane takes its own row of the sum of all lanes' cotangents.
std::vector<Tangent> lanes_transpose(const Transposing& at, Tangents dy) {
  return {take(sum(at.again({dy[0].value()}), {0}), bind(kLaneIndex, at.attributes, {}), 0,
               OutOfRange::clamp)};
}

constexpr ConstructRules kLanesRules{
    .jvp = [](const Applied& at, Tangents dx) -> Duals {
      return {at.on(at.x), {at.again({dx[0].value()})}};
    },
    .vmap = lanes_vmap,
    .transpose = lanes_transpose,
    .if_planned = "lanes: it is used outside the vmap that has this name"};

NamedMap open_map(const Primitive& reader, const LaneAxis& name) {
  const std::optional<Form> numbers = find_scope(name.id());
  if (!numbers) fail("{}", reader.construct->if_planned);
  return {name.id(), numbers->shape[0]};
}

}  // namespace

constexpr Primitive kLanes =
    construct("lanes", Family::call, kLanesRules,
              [](const Primitive&, const Attributes& attributes,
                 std::span<const Form> operands) -> std::vector<Form> {
                const std::int64_t lanes = std::get<NamedMap>(attributes).lanes;
                return {{operands[0].dtype, with_first_axis(operands[0].shape, lanes)}};
              });

const PrimitiveList kLanePrimitives{&kLanes, &kLaneIndex};

}  // namespace topos::detail

namespace topos {

Tensor lanes(const LaneAxis& name, const Tensor& x) {
  return detail::bind(detail::kLanes, detail::open_map(detail::kLanes, name), {x});
}

Tensor lane_index(const LaneAxis& name) {
  return detail::bind(detail::kLaneIndex, detail::open_map(detail::kLaneIndex, name), {});
}

}  // namespace topos
