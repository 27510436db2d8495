#include "io/programs/operations.hpp"

#include "core/control/reports.hpp"
#include "core/ops/primitives.hpp"
#include "core/runtime/catalog.hpp"
#include "io/programs/schema.hpp"

namespace topos::io {

using namespace detail;

namespace {

template <class Kind>
void add_operation(const Primitive& primitive, std::vector<Operation>& all) {
  if constexpr (requires(Kind attribute) { fields(all, attribute); }) {
    if ((primitive.takes.attributes & kKind<Kind>) == 0) return;
    const bool is_tied = &primitive == &kMaximum && std::same_as<Kind, Ties>;
    all.push_back({is_tied ? "tied_maximum" : primitive.name, &primitive, Kind{}});
  }
}

template <class... Kinds>
std::vector<Operation> list_operations(const std::variant<Kinds...>& /*tag*/) {
  std::vector<Operation> all;
  for (const Primitive* primitive : all_primitives()) {
    // That one serves only emissions, which no file keeps.
    if (primitive != &kUnfailed) (add_operation<Kinds>(*primitive, all), ...);
  }
  return all;
}

}  // namespace

std::span<const Operation> file_operations() {
  static const std::vector<Operation> kAll = list_operations(detail::AttributeKinds());
  return kAll;
}

}  // namespace topos::io
