#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/gpu/backend.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {

using Tensors = std::vector<Tensor>;
using Matrices = std::vector<SparseTensor>;

/// A function with its arguments.
struct Sample {
  std::function<Tensors(const Tensors&, const Matrices&)> function;
  Tensors tensors;
  /// Run-time patterns. The function captures those that are constants.
  Matrices matrices;
};

detail::gpu::Schedule schedule_of(const Sample& sample, const detail::gpu::Target& target);

/// The remarks of all the steps, one a line.
std::string remarks_of(const detail::gpu::Schedule& schedule);

/// An H100's limits if `warp_size` is 32, else an MI250's. It needs no device.
detail::gpu::Target card_like(int warp_size);

/// `target` with two multiprocessors, which small inputs fill as large ones fill a card.
detail::gpu::Target shrunk(detail::gpu::Target target);

/// A matrix whose column j is read by output j, and in which `members` outputs at a time read the
/// same `terms` inputs. No column repeats a row.
SparseTensor layer_of(Random& random, std::int64_t width, std::int64_t terms, int members = 1,
                      DType dtype = DType::f32);

/// Runs on both emulators, and on a card where there is one.
class GpuTest : public DeviceTest {
 protected:
  detail::gpu::GpuBackend& backend() const;
  detail::gpu::Target target() const { return backend().target(Numerics::exact); }

  /// Runs the sample as scheduled for `target`, and expects the reference's bits. Gives the
  /// remarks.
  std::string expect_bits(const Sample& sample, const detail::gpu::Target& target) const;

  /// What `action` adds to the device's counters.
  DeviceCounters cost_of(const std::function<void()>& action) const;

  /// An event after this thread's work so far. An emulator's is done only if something has waited.
  detail::gpu::Event mark() const;

  Random random_{7};
};

inline const std::vector<DeviceSetup> kGpuSetups{
    {"emu32", "emu32"}, {"emu64", "emu64"}, {"gpu", "gpu"}};

}  // namespace topos::test
