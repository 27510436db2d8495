// `lanes` and `lane_index`. The vmap of their own map resolves them.

#include "core/control/support.hpp"
#include "core/program/scopes.hpp"
#include "topos/control.hpp"

namespace topos::detail {
namespace {

Marked lane_index_vmap(const Applied&, const Flags&, const Batch& batch) {
  return {{batch.held ? batch.held->source : iota(batch.size)}, {true}};
}

constexpr ConstructRules kLaneIndexRules{
    .jvp = [](const Applied& at, Tangents) -> Duals { return {at.on({}), {Tangent()}}; },
    .vmap = lane_index_vmap,
    .if_planned = "lane_index: it is used outside the vmap that has this name"};

Marked lanes_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  if (at.attribute<NamedMap>().scope != batch.name)
    return {{move_axis(at.on(at.x)[0], 0, 1)}, {true}};
  if (batch.held) {
    fail(
        "lanes: it is used inside an iterate, a switch_on, a cond or a counted scan where the "
        "elements of its batch may diverge; call it outside, or make the condition the same for "
        "all");
  }
  return {{batch.broadcast(at.x[0], is_batched[0])}, {false}};
}

/// Each batch element takes its own row of the sum of all their cotangents.
std::vector<Tangent> lanes_transpose(const Transposing& at, Tangents dy) {
  return {pick(sum(at.again({dy[0].value()}), {0}), bind(kLaneIndex, at.attributes, {}))};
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
    construct("lanes", Family::call, {1, kAnyDType, kKind<NamedMap>}, check_alike, kLanesRules,
              [](const Application& at) -> std::vector<Form> {
                const std::int64_t size = at.attribute<NamedMap>().batch_size;
                return {{at.x[0].dtype, with_first_axis(at.x[0].shape, size)}};
              });
constexpr Primitive kLaneIndex = construct(
    "lane_index", Family::call, {0, kAnyDType, kKind<NamedMap>}, check_alike, kLaneIndexRules,
    [](const Application&) -> std::vector<Form> { return {{DType::i64, {}}}; });

}  // namespace topos::detail

namespace topos {

Tensor lanes(const LaneAxis& name, const Tensor& x) {
  return detail::bind(detail::kLanes, detail::open_map(detail::kLanes, name), {x});
}

Tensor lane_index(const LaneAxis& name) {
  return detail::bind(detail::kLaneIndex, detail::open_map(detail::kLaneIndex, name), {});
}

}  // namespace topos
