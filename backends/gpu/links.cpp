// Links on a driver's second table: NCCL, RCCL or the emulated library.

#include <cstdlib>
#include <mutex>

#include "backends/gpu/backend.hpp"
#include "backends/gpu/driver/links_abi.h"
#include "backends/gpu/driver/loader.hpp"
#include "core/runtime/launcher.hpp"
#include "core/tensor/fail.hpp"
#include "core/transport/link.hpp"
#include "core/transport/world.hpp"

namespace topos::detail {
namespace gpu {
namespace {

Context& context_of(DeviceId device) {
  Context& context = static_cast<GpuBackend&>(backend_of(device)).context();
  context.device.refuse_if_inherited();
  return context;
}

class CardLink final : public Link, Owned<abi::Link> {
 public:
  CardLink(const abi::Links& table, Context& context, abi::Link* link)
      : Owned(context.device, link, table.destroy), table_(table), context_(context) {}

  // An error word counts conditions in its own device's order, so it cannot travel.
  void check(const BufferRef& buffer) override {
    const ErrorWord* error = on_device(buffer).error.get();
    if (error == nullptr || error->is_clear) return;
    Submission submission(context_.streams);
    submission.use(on_device(buffer));
    context_.wait_and_check(submission, error);
  }

  BufferRef allocate(std::size_t bytes) override {
    return Submission(context_.streams).allocate(bytes);
  }

  void launch(std::span<const Parcel> sends, std::span<const Parcel> receives) override {
    Submission submission(context_.streams);
    std::vector<abi::Parcel> all;
    for (const std::span<const Parcel> parcels : {sends, receives}) {
      for (const auto& [seat, buffer] : parcels)
        all.push_back({seat, submission.use(on_device(buffer)), buffer->bytes()});
    }
    device().check(table_.exchange(device().index, submission.stream().handle(), handle(),
                                   {all.data(), sends.size()},
                                   {all.data() + sends.size(), receives.size()}));
    ++context_.launches;
  }

 private:
  const abi::Links& table_;
  Context& context_;
};

class CardLinkMaker final : public LinkMaker {
 public:
  explicit CardLinkMaker(DriverKind kind) : kind_(kind) {}

  CardAddress address(DeviceId id) const override {
    const Device& device = context_of(id).device;
    abi::CardAddress found{};
    device.check(table().address(device.index, &found));
    return {found.network, found.place};
  }

  std::string ticket(DeviceId id) const override {
    const Device& device = context_of(id).device;
    abi::Ticket made{};
    device.check(table().make_ticket(device.index, &made));
    return {made.bytes, sizeof(made.bytes)};
  }

  std::vector<std::unique_ptr<Link>> open(const std::string& ticket, int count,
                                          std::span<const Seat> seats) const override {
    abi::Ticket plain_ticket{};
    ticket.copy(plain_ticket.bytes, sizeof(plain_ticket.bytes));
    std::vector<abi::Seat> plain_seats;
    for (const auto& [device, position] : seats)
      plain_seats.push_back({context_of(device).device.index, position});
    std::vector<abi::Link*> handles(seats.size());
    Driver::load(kind_).check(table().open(&plain_ticket, count, plain_seats.data(),
                                           static_cast<int>(seats.size()), handles.data()),
                              to_string(kind_));
    std::vector<std::unique_ptr<Link>> links;
    links.reserve(seats.size());
    for (std::size_t i = 0; i < seats.size(); ++i)
      links.push_back(std::make_unique<CardLink>(table(), context_of(seats[i].device), handles[i]));
    std::call_once(has_linked_, [&] { finish_at_exit(context_of(seats.front().device).device); });
    return links;
  }

 private:
  /// Exit handlers run last to first, so this one finds the vendor's libraries still working.
  void finish_at_exit(const Device& card) const {
    struct Linked {
      const Device& card;
      const abi::Links& table;
    };
    const auto finish = [](int status, void* argument) {
      const std::unique_ptr<const Linked> linked(static_cast<const Linked*>(argument));
      if (linked->card.is_inherited()) return;
      // Finishing waits for the other ranks, which may be waiting to hear from this one.
      if (launched_ranks() > 1) World::get().leave(status);
      if (linked->table.finish() != abi::Status::ok)
        fmt::print(stderr, "topos: warning: {}\n", linked->card.driver->table().last_error());
    };
    if (on_exit(finish, new Linked{card, table()}) != 0)
      fail<DeviceError>("{}: cannot register an exit handler", card.id);
  }

  const abi::Links& table() const {
    return *load_table<abi::Links>(to_string(kind_), abi::kLinksEntryPoint, abi::kLinksVersion,
                                   plugin_directories());
  }

  DriverKind kind_;
  mutable std::once_flag has_linked_;
};

}  // namespace
}  // namespace gpu

const LinkMaker* gpu::link_maker(DeviceKind kind) {
  static const gpu::CardLinkMaker cuda(gpu::DriverKind::cuda);
  static const gpu::CardLinkMaker hip(gpu::DriverKind::hip);
  static const gpu::CardLinkMaker emulator(gpu::DriverKind::emulator);
  if (kind == DeviceKind::cuda) return &cuda;
  if (kind == DeviceKind::hip) return &hip;
  return kind == DeviceKind::emu32 || kind == DeviceKind::emu64 ? &emulator : nullptr;
}

}  // namespace topos::detail
