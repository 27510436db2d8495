#pragma once

// A plan as GPU work: source text, launches and the data that they need. Making one takes a
// device's properties, but no device.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/driver/driver.hpp"
#include "core/plan/plan.hpp"
#include "kernels/operands.hpp"

namespace topos::detail::gpu {

using kernels::Reference;

/// All that a schedule depends on besides its program.
struct Target {
  Limits limits;
  /// Whether sparse products may go to the vendor's library, which changes their bits.
  bool uses_vendor = false;
  /// A kernel whose sizes are all below this indexes with 32 bits.
  std::int64_t narrow_limit = std::int64_t{1} << 31;
  /// Set if dense products may go to the vendor too. It gives the bytes of workspace that one needs
  /// there, or throws `Unsupported`.
  std::function<std::size_t(const DenseShape&)> dense_workspace;
  /// Whether their f32 factors may be narrowed to TF32.
  bool allows_tf32 = false;
};

struct KernelEntry {
  std::string name;
  /// The most dynamic shared memory of any of its launches.
  std::size_t shared_bytes = 0;
};

struct KernelLaunch {
  /// Its place in `Schedule::kernels`.
  std::size_t kernel;
  Launch shape;
  /// The words of a `kernels::Arguments`. The first is left for the table's address.
  std::vector<std::int64_t> arguments;
};

struct VendorProduct {
  /// Without the pattern's addresses.
  SpmmShape shape;
  Reference offsets, columns, values, dense, result;
};

struct VendorDense {
  DenseShape shape;
  Reference left, right, result, workspace;
};

/// A row of a stack that is not aligned for kernels, and so passes through `room`.
struct StagedRow {
  /// Its number among the places of `Sequencer::run_body`.
  std::size_t place;
  std::size_t bytes;
  Reference room;
};

/// A scan or a branch, which the host sequences.
struct Control {
  ControlStep step;
  Reference workspace;
  std::map<ValueId, Reference> places;
  /// Their numbers in `Schedule::bodies`.
  std::vector<std::size_t> bodies;
  std::vector<StagedRow> staged_inputs, staged_outputs;
};

using Command = std::variant<KernelLaunch, VendorProduct, VendorDense, Control>;

/// For each step of a plan, how many of the plan's commands are its own or an earlier step's.
using StepEnds = std::vector<std::size_t>;

struct BodyCommands {
  /// The places of `Sequencer::run_body` go in the slots from this one on.
  std::int64_t first_slot;
  std::vector<Command> commands;
  StepEnds step_ends;
};

/// A sparse product that drops no record.
struct CountedProduct {
  Location pattern;
  std::int64_t records;
  /// The innermost body that it is in.
  std::optional<std::size_t> body;
};

/// The slots that every table starts with.
enum FixedSlot : std::int64_t {
  /// The plan's arena, and after it the steps' workspace.
  kScratchSlot,
  kEdgesSlot,
  kErrorWordSlot,
  /// See `kernels::RequireOperands::position`.
  kFirstConditionSlot,
  kFixedSlots,
};

/// The arrays of `kernels::SparseOperands` that describe a pattern.
enum PatternArray : std::int64_t { kOffsets, kInputs, kOrder, kOwners, kPatternArrays };

/// A dense constant, argument or output.
struct ValueBinding {
  std::int64_t slot;
  Location location;
};

/// A pattern as a product on `side` reads it. It takes `kPatternArrays` slots.
struct PatternBinding {
  std::int64_t first_slot;
  Location location;
  SparseSide side;
};

/// Data that was prepared from the constants, such as packed weights.
struct DataBinding {
  std::int64_t slot;
  std::shared_ptr<const std::vector<std::byte>> bytes;
};

/// What a failed `require` reports.
struct Condition {
  Message message;
  Shape shape;
};

// The kernels of kernels/call.hpp. Every source has the first two, and the last if it has patterns.
inline constexpr const char* kWriteTable = "write_table";
inline constexpr const char* kInheritFault = "inherit_fault";
inline constexpr const char* kSearchLines = "search_lines";

/// The block size of every kernel that has no reason for another.
inline constexpr int kBlockThreads = 256;

struct Schedule {
  Plan plan;
  /// One translation unit. It depends on no constant's value and no pattern's contents.
  std::string source;
  std::vector<KernelEntry> kernels;
  std::vector<Command> commands;
  StepEnds step_ends;
  /// Those of every scan and branch, at any depth.
  std::vector<BodyCommands> bodies;

  std::int64_t slots = kFixedSlots;
  std::vector<ValueBinding> values;
  std::vector<PatternBinding> patterns;
  std::vector<DataBinding> data;
  std::size_t scratch_bytes = 0;

  /// In plan order.
  std::vector<Condition> conditions;
  std::vector<CountedProduct> counted_products;
  /// As `summarise` takes them.
  std::vector<std::string> remarks;
};

/// `closed` is ready for a backend (see Backend::compile).
Schedule make_schedule(const ClosedProgram& closed, const Target& target);

/// A grid for `items` pieces of work, `per_block` at a time. It fills the device several times at
/// most, since every kernel strides over its grid.
Launch launch_over(const Limits& limits, std::int64_t items, int per_block = kBlockThreads,
                   int threads = kBlockThreads);

}  // namespace topos::detail::gpu
