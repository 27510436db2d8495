// Runs a program on all of this process's devices at once.

#include "core/shard/sharded_program.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "core/shard/agreement.hpp"
#include "core/shard/crew.hpp"
#include "core/shard/staged.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/sharding.hpp"
#include "core/tensor/view.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {
namespace {

/// `values` truncated or padded to `length`, on `device`.
Tensor with_length(const Tensor& values, std::int64_t length, DeviceId device) {
  if (values.shape()[0] == length) return values;
  const Form form{values.dtype(), {length}};
  return Handles::make(
      form, Data{device, backend_of(device).resized(buffer_on(values, device), form.bytes())});
}

/// Ranks must reach the same program, whichever of their own constants happen to be equal.
ClosedProgram merged(const ClosedProgram& given) {
  return without_common_work(lowered(given),
                             std::ranges::none_of(devices_of(*given.program), has_rank));
}

class Partitioned final : public ShardedProgram {
 public:
  Partitioned(const ClosedProgram& given, Numerics numerics, std::optional<DeviceId> substitute)
      : closed_(merged(given)),
        members_(devices_of(*given.program)),
        runners_(members_),
        agreement_(closed_, members_, numerics) {
    for (Member member = 0; member < members_.size(); ++member) {
      const std::optional<int> rank = members_[member].rank();
      if (substitute) runners_[member] = rank ? substitute->on_rank(*rank) : *substitute;
      if (!is_local(members_[member])) continue;
      const DeviceProgram program = partition(closed_, members_, member);
      const DeviceId device = runners_[member].local();
      shares_.push_back({member, device, Staged(program, member, device, numerics)});
      exchanges_ = !program.rounds.empty();
      collectives_.clear();
      for (std::size_t round = 0; round < program.rounds.size(); ++round) {
        for (const std::string& collective : program.rounds[round].collectives)
          collectives_.push_back(fmt::format("after stage {}: {}", round + 1, collective));
      }
    }
    if (shares_.empty())
      fail("jit: this process has none of the devices {}", fmt::join(members_, ", "));
    // Those that name no rank are this process's own business.
    std::string shared;
    for (const std::string& collective : collectives_) {
      if (collective.find('@') != std::string::npos) shared += collective;
    }
    exchanged_ = hash_of(shared);
  }

  std::vector<Tensor> run(std::vector<Tensor> arguments) const override {
    const bool has_data = std::ranges::none_of(arguments, is_symbolic);
    const Signature signature = has_data ? agreement_.enter(exchanged_, arguments) : Signature{};
    std::vector<std::vector<Tensor>> values(shares_.size());
    for (std::size_t i = 0; has_data && i < shares_.size(); ++i)
      values[i] = arguments_on(shares_[i], arguments);
    // Only patterns are kept, so that the parts of a donated argument can be overwritten.
    for (Tensor& argument : arguments) {
      if (!form_of(argument).is_pattern()) argument = {};
    }
    if (has_data) run_shares(values, signature);

    const Program& program = *closed_.program;
    std::vector<Tensor> results;
    results.reserve(program.outputs.size());
    for (std::size_t i = 0; i < program.outputs.size(); ++i) {
      Form form = program.forms[program.outputs[i]];
      if (form.is_pattern()) {
        results.push_back(bound_parameters(closed_, arguments)[program.outputs[i]]);
        continue;
      }
      // A sparse result's values follow its pattern, and lose the padding that they had inside.
      const bool is_padded =
          i > 0 && form_of(results.back()).is_pattern() && !results.back().committed();
      if (is_padded) form.shape = {pattern_of(results.back())->entries()};
      results.push_back(has_data ? joined_result(form, is_padded, values, i)
                                 : Handles::make(form, Symbolic{}));
      if (has_data) agreement_.mark(results.back(), i, signature);
    }
    return results;
  }

  PlanSummary summary() const override {
    PlanSummary all{fmt::format("plan for {}: {} collective{}\n", fmt::join(members_, ", "),
                                collectives_.size(), collectives_.size() == 1 ? "" : "s")};
    for (const std::string& collective : collectives_) all.text += "  " + collective + "\n";
    for (const Share& share : shares_) {
      PlanSummary own;
      share.staged.summarise(own, to_string(members_[share.member]));
      all.text += own.text;
      all.dot += own.dot;
      all.steps = std::max(all.steps, own.steps);
      all.arena_bytes = std::max(all.arena_bytes, own.arena_bytes);
    }
    return all;
  }

 private:
  /// What one of this process's devices does.
  struct Share {
    Member member;
    DeviceId device;
    Staged staged;
  };

  std::vector<Tensor> arguments_on(const Share& share, std::span<const Tensor> arguments) const {
    const Program& program = *closed_.program;
    return tabulate(arguments.size(), [&](std::size_t i) {
      Tensor part = part_on(arguments[i], members_[share.member]);
      const Shape& traced = program.forms[arguments_of(program)[i]].shape;
      if (!Handles::empty(part) && arguments[i].shape() != traced)
        part = with_length(part, traced[0], share.device);
      return part;
    });
  }

  /// Replaces each share's arguments by its results.
  void run_shares(std::vector<std::vector<Tensor>>& values, Signature signature) const {
    // Every device must meet the exchanges of all calls in one order.
    static constinit Turnstile one_call;
    const std::lock_guard lock(one_call);
    const std::unique_ptr<Transport> transport =
        exchanges_ ? connect(runners_, signature) : nullptr;
    // A member that waited for a failed one throws DeviceError, and does so later. Among failed
    // checks, the first device's is the one that a single device would have met first.
    std::vector<std::exception_ptr> failures(shares_.size());
    std::exception_ptr first_device_error;
    std::atomic_flag has_device_error;
    const auto on_host = [](const Share& share) { return !share.device.is_gpu(); };
    work_together(shares_.size(), std::ranges::count_if(shares_, on_host), [&](std::size_t i) {
      try {
        values[i] = shares_[i].staged.run(std::move(values[i]), transport.get());
        return;
      } catch (const DeviceError&) {
        if (!has_device_error.test_and_set()) first_device_error = std::current_exception();
      } catch (...) {
        failures[i] = std::current_exception();
      }
      if (transport) transport->abandon();
    });
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
    if (first_device_error) std::rethrow_exception(first_device_error);
  }

  Tensor joined_result(const Form& form, bool is_padded,
                       const std::vector<std::vector<Tensor>>& values, std::size_t result) const {
    const auto part = [&](std::size_t share, const std::optional<Placement>& placement) {
      const DeviceId device = shares_[share].device;
      const Tensor& given = values[share][result];
      const Tensor local = is_padded ? with_length(given, form.shape[0], device) : given;
      return Handles::make({form.dtype, local.shape(), placement},
                           Data{device, buffer_on(local, device)});
    };
    if (!form.placement) return part(0, std::nullopt);
    const Sharding sharding = Sharding::of(form);
    Shards shards{std::vector<Tensor>(sharding.devices().size())};
    for (std::size_t share = 0; share < shares_.size(); ++share) {
      if (const auto position = sharding.position_of(members_[shares_[share].member]))
        shards.parts[*position] = part(share, shares_[share].device);
    }
    return form.is_sharded() ? Handles::make(form, std::move(shards)) : shards.parts.front();
  }

  ClosedProgram closed_;
  /// The devices that the program names, and those that do their work.
  std::vector<DeviceId> members_, runners_;
  Agreement agreement_;
  std::vector<Share> shares_;
  bool exchanges_ = false;
  std::vector<std::string> collectives_;
  /// The hash of the collectives that span ranks.
  std::uint64_t exchanged_ = 0;
};

}  // namespace

std::unique_ptr<const ShardedProgram> ShardedProgram::prepare(const ClosedProgram& closed,
                                                              Numerics numerics,
                                                              std::optional<DeviceId> substitute) {
  return std::make_unique<const Partitioned>(closed, numerics, substitute);
}

}  // namespace topos::detail
