#pragma once

// What stands behind the public handles.

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "core/tensor/form.hpp"
#include "core/tensor/pattern.hpp"
#include "core/upcalls.hpp"
#include "topos/api.hpp"
#include "topos/operand.hpp"
#include "topos/sparse.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

/// Names a value of a Program.
enum class ValueId : std::uint32_t {};
/// Names a trace. No number is used twice.
enum class TraceId : std::uint64_t {};

/// A dense tensor's elements, and the copies that have been made of them.
struct Data {
  /// The device that holds `buffer`. Empty for a HostBuffer that no device has needed yet.
  std::optional<DeviceId> device;
  BufferRef buffer;
};

/// A pattern that is an argument of a trace, and what the trace has found out about it. The trace
/// holds only for patterns that would give the same answers.
struct TracedPattern {
  /// The pattern that it stands for in this call: a known one, or an outer trace's.
  Tensor given;
  /// Its place among the trace's arguments.
  std::size_t position;
  /// Whether its number of entries has been read.
  bool is_counted = false;
  /// Whether it has been found equal to a known pattern.
  bool is_fixed = false;
  /// Whether it has been found equal to a pattern of an outer trace.
  bool is_captive = false;
  /// The places of the arguments that it has been found equal to.
  std::vector<std::size_t> equals;
};

/// A variable of a trace.
struct Variable {
  TraceId trace;
  ValueId value;
  /// Set for a pattern, and for a value whose shape may tell that pattern's number of entries.
  std::shared_ptr<TracedPattern> pattern;
};

/// Elements that lie in another tensor's buffer, in another order. See view.hpp.
struct View;
using ViewRef = std::shared_ptr<const View>;

/// No elements at all.
struct Symbolic {};

/// A value that lies on a set of devices.
struct Shards {
  /// For each device of the set, what it holds. Empty for those of other processes.
  std::vector<Tensor> parts;
  /// For a sparse pattern, the whole of it.
  PatternRef pattern;
};

/// A sparse pattern is a tensor to programs and transforms, so that it can be an operand.
using Content = std::variant<Data, PatternRef, Variable, ViewRef, Symbolic, Shards>;

/// What ranks compare in place of a tensor's elements. See shard/agreement.hpp.
struct Fingerprint {
  /// Of the programs that computed it, and of the elements that those started from.
  std::uint64_t program = 0, data = 0;
};

struct TensorState {
  Form form;
  Content content;

  /// Copies of an uncommitted tensor on other devices, each made once.
  mutable std::mutex mutex;
  mutable std::vector<Data> copies;
  /// Each is found at most once, under the same mutex.
  mutable std::optional<Fingerprint> fingerprint;
  mutable std::optional<std::uint64_t> content_hash;
};

/// The library's way into the public handles.
struct TOPOS_API Handles {
  static Tensor make(Form form, Content content);
  /// Throws InputError for a tensor that holds nothing.
  static const TensorState& state(const Tensor& tensor);
  static bool empty(const Tensor& tensor) { return tensor.state_ == nullptr; }
  static bool same(const Tensor& a, const Tensor& b) { return a.state_ == b.state_; }
  static bool is_only_handle(const Tensor& tensor) { return tensor.state_.use_count() == 1; }

  static SparseTensor sparse(Tensor pattern, Tensor values);
  static const Tensor& pattern(const SparseTensor& matrix) { return matrix.pattern_; }
  /// As long as the pattern's capacity, which in a trace may exceed its entries.
  static const Tensor& stored_values(const SparseTensor& matrix) { return matrix.values_; }

  static const auto& value(const Operand& operand) { return operand.value_; }
};

inline const Form& form_of(const Tensor& tensor) { return Handles::state(tensor).form; }

/// Null unless the tensor is traced.
inline const Variable* variable_of(const Tensor& tensor) {
  return std::get_if<Variable>(&Handles::state(tensor).content);
}

inline bool is_traced(const Tensor& tensor) { return variable_of(tensor) != nullptr; }

/// The pattern behind a tensor whose form is a pattern's, and that is not traced.
inline const PatternRef& pattern_of(const Tensor& tensor) {
  const Content& content = Handles::state(tensor).content;
  const auto* shards = std::get_if<Shards>(&content);
  return shards != nullptr ? shards->pattern : std::get<PatternRef>(content);
}

/// The known pattern that any pattern stands for in this call. No trace learns that it was asked.
Tensor example_of(const Tensor& pattern);

// What these three find out about a traced pattern is noted in its TracedPattern.

std::int64_t read_entries(const Tensor& pattern);
bool is_same_pattern(const Tensor& first, const Tensor& second);
/// Throws InputError if the two patterns differ.
void check_same_pattern(std::string_view operation, const Tensor& first, const Tensor& second);

/// An uncommitted tensor over host memory.
inline Tensor host_tensor(DType dtype, Shape shape, HostBufferRef buffer) {
  return Handles::make({dtype, std::move(shape)}, Data{std::nullopt, std::move(buffer)});
}

}  // namespace topos::detail
