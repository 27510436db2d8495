#pragma once

#include <memory>

#include "core/program/traced_call.hpp"
#include "core/transforms/linearize.hpp"

namespace topos::detail {

/// A trace and its derivative in every argument.
struct LinearizedCall {
  explicit LinearizedCall(TracedCall call);

  TracedCall traced;
  Linearization linearization;
};

/// The site's own, made once for each of its traces.
std::shared_ptr<const LinearizedCall> linearize_site(SiteCache& cache, const Call& call);

}  // namespace topos::detail
