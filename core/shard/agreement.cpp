#include "core/shard/agreement.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <ranges>
#include <set>

#include "core/ops/primitives.hpp"
#include "core/runtime/launcher.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/tensor/view.hpp"
#include "core/transport/world.hpp"

namespace topos::detail {
namespace {

template <class Devices>
std::set<int> ranks_among(const Devices& devices) {
  std::set<int> ranks;
  for (const DeviceId device : devices) {
    if (device.rank()) ranks.insert(*device.rank());
  }
  return ranks;
}

/// None for a value that is each process's own.
std::size_t ranks_holding(const Form& form) {
  return form.is_sharded() ? ranks_among(form.placement->devices()).size() : 0;
}

Fingerprint followed_by(const Fingerprint& first, const Fingerprint& second) {
  return {chained(first.program, second.program), chained(first.data, second.data)};
}

void keep_fingerprint(const Tensor& tensor, Fingerprint fingerprint) {
  const TensorState& state = Handles::state(tensor);
  const Lock lock(state.mutex);
  state.fingerprint = fingerprint;
}

/// The hash of the elements that `view` reads of the tensor, or else of them all.
std::uint64_t hash_of_read(const Tensor& tensor, const std::optional<Strided>& view) {
  const HostBufferRef memory = host_buffer(tensor);
  if (!view) return hash_of(bytes_of(*memory));
  const Form form{tensor.dtype(), view->shape};
  const auto [lowest, highest] = reach_of(view->shape, view->strides);
  const bool has_gaps = view->shape.elements() <= highest - lowest;
  if (!has_gaps)
    return hash_of(bytes_of(*memory).substr((view->offset + lowest) * size_of(form.dtype)));
  return hash_of_content(arranged(form, Data{std::nullopt, memory}, tensor.shape().elements(),
                                  {view->strides, view->offset}));
}

Fingerprint fingerprint_of(const Tensor& tensor, const std::optional<Strided>& view = {}) {
  const TensorState& state = Handles::state(tensor);
  if (state.form.is_pattern()) return {.data = hash_of_pattern(*pattern_of(tensor))};
  {
    const Lock lock(state.mutex);
    if (state.fingerprint) return *state.fingerprint;
  }
  // The shards that `from_parts` was given are meant to differ.
  if (ranks_holding(state.form) > 0 || is_symbolic(tensor)) return {};
  const Fingerprint found{.data = hash_of_read(tensor, view)};
  keep_fingerprint(tensor, found);
  return found;
}

/// The values that must be the same on all of a program's `ranks`: those that lie on them all, and
/// those of a process that reach several ranks, or an uncommitted result that any of those reach.
/// So a rank may send its own value to one device, and compute as it likes on its own.
PerValue<bool> common_values(const Program& program, std::size_t ranks) {
  PerValue<std::size_t> holders;
  PerValue<bool> is_common;
  for (const Form& form : program.forms) {
    const ValueId value = holders.add(ranks_holding(form));
    is_common.add(holders[value] == ranks);
  }
  const auto matters = [&](ValueId value) -> bool {
    return is_common[value] || holders[value] > 1;
  };
  const auto add_sources = [&] {
    for (const Equation& equation : std::views::reverse(program.equations)) {
      if (std::ranges::none_of(equation.results, matters)) continue;
      for (const ValueId operand : equation.operands) {
        if (holders[operand] == 0) is_common[operand] = true;
      }
    }
  };
  add_sources();

  // These results will take the call's fingerprint, as a count of steps does.
  PerValue<bool> is_reached = is_common;
  const auto reaches = [&](ValueId value) -> bool { return is_reached[value] || matters(value); };
  for (const Equation& equation : program.equations) {
    if (std::ranges::none_of(equation.operands, reaches)) continue;
    for (const ValueId result : equation.results) is_reached[result] = true;
  }
  for (const ValueId output : program.outputs) {
    if (!program.forms[output].placement && is_reached[output]) is_common[output] = true;
  }
  add_sources();
  return is_common;
}

/// Writes down what ranks must share of a program. It leaves out what may well differ among them:
/// the names of their own devices, where a view starts in its memory, and the texts of checks,
/// which may quote a path.
class CommonProgram {
 public:
  CommonProgram(const Program& program, const PerValue<bool>& is_common)
      : program_(program), is_common_(is_common), aliases_(program.forms.size()) {
    for (std::size_t i = 0; i < program.parameters.size(); ++i)
      parameters_[program.parameters[i]] = {i};
    for (const Equation& equation : program.equations) {
      if (is_shared(equation) && !only_renames(equation)) write(equation);
    }
    for (const ValueId output : program.outputs) {
      if (is_shared(output)) write(output);
    }
  }

  const std::string& text() const { return text_; }
  /// In the order of their first use.
  const std::vector<Agreement::Source>& sources() const { return sources_; }

 private:
  bool is_shared(ValueId value) const {
    return is_common_[value] || ranks_holding(program_.forms[value]) > 0;
  }

  bool is_shared(const Equation& equation) const {
    const auto is_ranked = [&](ValueId value) { return ranks_holding(program_.forms[value]) > 0; };
    return std::ranges::any_of(equation.operands, is_ranked) ||
           std::ranges::any_of(equation.results, [&](ValueId value) { return is_shared(value); });
  }

  /// True, and noted, if the result is a process's own operand under another shape.
  bool only_renames(const Equation& equation) {
    const auto* const view = std::get_if<Strided>(&equation.attributes);
    if (view == nullptr && equation.primitive != &kReshape) return false;
    const ValueId operand = equation.operands[0];
    if (ranks_holding(program_.forms[operand]) > 0) return false;
    if (view != nullptr) {
      if (const auto base = parameters_.find(operand); base != parameters_.end())
        base->second.view = *view;
      if (!Arrangement{view->strides}.is_row_major(view->shape)) return false;
    }
    aliases_[equation.results[0]] = aliases_[operand].value_or(operand);
    return true;
  }

  void write(const Equation& equation) {
    if (const auto* view = std::get_if<Strided>(&equation.attributes)) {
      text_ += fmt::format("strides {} of {}", fmt::join(view->strides, ","),
                           number_of(equation.operands[0]));
    } else {
      text_ += std::holds_alternative<Message>(equation.attributes)
                   ? std::string(equation.primitive->name)
                   : describe(*equation.primitive, equation.attributes);
      for (const ValueId operand : equation.operands) write(operand);
    }
    for (const ValueId result : equation.results) write(result);
    for (const ProgramRef& body : bodies_of(equation.attributes)) {
      const PerValue<bool> all(body->forms.size(), true);
      const CommonProgram inner(*body, all);
      text_ += "(" + inner.text();
      for (const Agreement::Source& source : inner.sources())
        text_ += fmt::format(" {}", source.position);
      text_ += ")";
    }
    text_ += '\n';
  }

  void write(ValueId value) {
    const Form& form = program_.forms[value];
    text_ += fmt::format(" {} {}", number_of(value), form);
    if (ranks_holding(form) > 0) text_ += to_string(*form.placement);
  }

  std::size_t number_of(ValueId given) {
    const ValueId value = aliases_[given].value_or(given);
    const auto [known, is_new] = numbers_.try_emplace(value, numbers_.size());
    if (is_new && is_common_[value] && parameters_.contains(value))
      sources_.push_back(parameters_[value]);
    return known->second;
  }

  const Program& program_;
  const PerValue<bool>& is_common_;
  PerValue<std::optional<ValueId>> aliases_;
  std::map<ValueId, Agreement::Source> parameters_;
  std::map<ValueId, std::size_t> numbers_;
  std::string text_;
  std::vector<Agreement::Source> sources_;
};

using Positions = std::vector<std::size_t>;

/// For each shard that several devices hold, those devices.
std::vector<Positions> replicated_shards(const Sharding& sharding) {
  std::map<std::vector<std::size_t>, Positions> holders;
  for (std::size_t position = 0; position < sharding.devices().size(); ++position) {
    const auto index = [&](const ShardedAxis& axis) {
      return sharding.shard_index(axis, position);
    };
    holders[map_to_vector(sharding.sharded_axes, index)].push_back(position);
  }
  std::vector<Positions> replicated;
  for (const auto& [shard, positions] : holders) {
    if (positions.size() > 1) replicated.push_back(positions);
  }
  return replicated;
}

/// For each device, the hash of its part, whichever rank has it.
std::vector<std::uint64_t> hashes_of_parts(const Sharding& sharding,
                                           std::span<const Tensor> parts) {
  std::vector<std::uint64_t> hashes = map_to_vector(parts, [](const Tensor& part) {
    return Handles::empty(part) ? 0 : fingerprint_of(part).data;
  });
  const std::set<int> holders = ranks_among(sharding.devices());
  if (holders.size() < 2) return hashes;
  const std::vector<int> ranks(holders.begin(), holders.end());
  const std::vector<std::string> all = World::get().share(
      ranks, signature_of("from_parts " + to_string(sharding.placement())), bytes_in(hashes));
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    const auto rank = std::ranges::find(ranks, *sharding.devices()[i].rank());
    std::memcpy(&hashes[i], &all[rank - ranks.begin()][i * sizeof(hashes[i])], sizeof(hashes[i]));
  }
  return hashes;
}

}  // namespace

Agreement::Agreement(const ClosedProgram& closed, std::span<const DeviceId> members,
                     Numerics numerics)
    : ranks_(ranks_among(members).size()) {
  if (ranks_ < 2) return;
  const Program& program = *closed.program;
  const PerValue<bool> is_common = common_values(program, ranks_);
  const CommonProgram common(program, is_common);
  fixed_.program =
      hash_of(fmt::format("{} {}\n{}", to_string(numerics), kNumericsVersion, common.text()));
  for (const auto& [position, view] : common.sources()) {
    if (position < program.constants) {
      fixed_ = followed_by(fixed_, fingerprint_of(closed.constants[position], view));
    } else {
      arguments_.push_back({position - program.constants, view});
    }
  }
  // One of a process's own devices may get a value that no other process asked for.
  for (const ValueId output : program.outputs) {
    const Form& form = program.forms[output];
    is_common_.push_back(form.placement ? ranks_holding(form) > 1 : is_common[output]);
  }
}

Signature Agreement::enter(std::uint64_t exchanged, std::span<const Tensor> arguments) const {
  if (ranks_ < 2) return {exchanged};
  Fingerprint all = fixed_;
  for (const auto& [position, view] : arguments_)
    all = followed_by(all, fingerprint_of(arguments[position], view));
  const Signature signature{exchanged, all.program, all.data};
  if (std::cmp_equal(ranks_, launched_ranks())) World::get().tally(signature);
  return signature;
}

void Agreement::mark(const Tensor& result, std::size_t position, Signature call) const {
  if (ranks_ >= 2 && is_common_[position])
    keep_fingerprint(result, {chained(call.program, position), call.data});
}

void pass_fingerprint(const Tensor& original, const Tensor& copy, const Placement& target) {
  // A view is known by its base.
  if (view_of(original) == nullptr && ranks_holding({.placement = target}) > 1)
    keep_fingerprint(copy, fingerprint_of(original));
}

void check_replicas(const Sharding& sharding, std::span<const Tensor> parts) {
  const std::vector<Positions> replicated = replicated_shards(sharding);
  if (replicated.empty()) return;
  const std::vector<std::uint64_t> hashes = hashes_of_parts(sharding, parts);
  const auto name_at = [&](std::size_t position) {
    const DeviceId device = sharding.devices()[position];
    return device.rank() ? fmt::format("{} of rank {}", device.local(), *device.rank())
                         : to_string(device);
  };
  for (const Positions& holders : replicated) {
    for (const std::size_t position : holders) {
      if (hashes[position] == hashes[holders.front()]) continue;
      fail("from_parts: the part for {} differs from that for {}, which has the same shard",
           name_at(position), name_at(holders.front()));
    }
  }
}

}  // namespace topos::detail
