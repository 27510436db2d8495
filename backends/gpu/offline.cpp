#include "backends/gpu/offline.hpp"

#include <atomic>
#include <mutex>

#include "backends/cpu/host_backend.hpp"
#include "backends/gpu/driver/cards.hpp"
#include "backends/gpu/lower/schedule.hpp"
#include "backends/gpu/runtime/pattern_builder.hpp"
#include "backends/gpu/runtime/pool.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/tensor/names.hpp"
#include "topos/kernel_cache.hpp"

namespace topos::detail {
namespace gpu {
namespace {

const Driver& driver_for(const abi::KnownCard& card) {
  if (std::string_view(card.architecture).starts_with("emu"))
    return Driver::load(DriverKind::emulator);
  return Driver::load(card.is_amd() ? DriverKind::hip : DriverKind::cuda);
}

/// A card's plan. A later plan may depend on what it computes, as on a function's work on its
/// constants, so on data it gives the card's bits by way of the CPU.
class OfflineExecutable final : public Executable {
 public:
  OfflineExecutable(ClosedProgram closed, PlanSummary summary)
      : closed_(std::move(closed)), summary_(std::move(summary)) {}

  std::vector<BufferRef> run(std::span<const Argument> arguments) override {
    return on_host().run(arguments);
  }

  PlanSummary summary() const override { return summary_; }

 private:
  Executable& on_host() {
    const std::lock_guard lock(mutex_);
    if (!on_host_)
      on_host_ = backend_of(DeviceId(DeviceKind::cpu)).compile(closed_, Numerics::exact);
    return *on_host_;
  }

  ClosedProgram closed_;
  PlanSummary summary_;
  std::mutex mutex_;
  std::unique_ptr<Executable> on_host_;
};

class OfflineBackend final : public HostBackend {
 public:
  OfflineBackend(DeviceId id, const abi::KnownCard& card)
      : id_(id), card_(card), driver_(driver_for(card)) {}

  std::size_t alignment() const override { return kBufferAlignment; }

  std::unique_ptr<Executable> compile(const ClosedProgram& closed, Numerics numerics) override {
    if (numerics != Numerics::exact) {
      fail(
          "{}: the numerics are {}; expected exact, since only a card can say which products its "
          "vendor's libraries take",
          id_, to_string(numerics));
    }
    const Schedule schedule = make_schedule(closed, {card_.limits()});
    cache(schedule.source);
    return std::make_unique<OfflineExecutable>(closed,
                                               summarise(schedule.plan, id_, schedule.remarks));
  }

  /// The host builds the pattern here, but a card that is asked the same will need its kernels.
  PatternBuilder* pattern_builder() override {
    cache(pattern_source());
    return nullptr;
  }

  DeviceCounters counters() override {
    DeviceCounters counted = HostBackend::counters();
    counted.compilations = compilations_;
    return counted;
  }

 private:
  void cache(const std::string& source) {
    const Compiled compiled = driver_.compile(source, card_.architecture);
    if (compiled.ran_compiler) ++compilations_;
    if (!compiled.not_on_disk) return;
    const auto directory = kernel_cache().directory;
    fail<DeviceError>(
        "{}: cannot write to the kernel cache{}", id_,
        directory ? fmt::format(" in {}: {}", directory->string(), compiled.not_on_disk.message())
                  : ", which has no folder");
  }

  DeviceId id_;
  const abi::KnownCard& card_;
  const Driver& driver_;
  std::atomic<std::int64_t> compilations_ = 0;
};

}  // namespace

std::vector<DeviceInfo> list_offline(DeviceKind kind) {
  std::vector<DeviceInfo> list;
  list.reserve(abi::kKnownCards.size());
  for (const abi::KnownCard& card : abi::kKnownCards) {
    list.push_back({DeviceId(kind, static_cast<int>(list.size())), true,
                    fmt::format("no card; tuned for the {}", card.name), card.architecture});
  }
  return list;
}

std::unique_ptr<Backend> open_offline(DeviceId id) {
  if (id.index() < 0 || id.index() >= std::ssize(abi::kKnownCards))
    fail<DeviceError>("{} is absent: no architecture has that number", id);
  return std::make_unique<OfflineBackend>(id, abi::kKnownCards.at(id.index()));
}

}  // namespace gpu

std::vector<std::string_view> offline_architectures() {
  return map_to_vector(abi::kKnownCards, [](const abi::KnownCard& card) {
    return std::string_view(card.architecture);
  });
}

}  // namespace topos::detail
