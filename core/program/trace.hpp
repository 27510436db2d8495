#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/program/program.hpp"
#include "core/program/signature.hpp"
#include "core/tensor/function_ref.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// While it lives, `bind` records on this thread into its program. Traces nest.
class TOPOS_API Trace {
 public:
  Trace();
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// The innermost trace of this thread, or null.
  static Trace* current();

  /// The next argument. A pattern that a user's function will see needs its `pattern`.
  Tensor add_argument(const Form& form, std::shared_ptr<TracedPattern> pattern = nullptr);

  std::vector<Tensor> record(const Primitive& primitive, Attributes attributes,
                             std::span<const Tensor> operands);

  /// The latest equation, if `tensor` is its result. It is valid until the next is recorded.
  const Equation* last_equation_giving(const Tensor& tensor) const;
  /// A dense value of this trace.
  Tensor variable(ValueId value) const;
  /// Those recorded so far. They are valid until the next is.
  std::span<const Equation> equations() const { return program_.equations; }
  /// The value that `tensor` is, or is captured as.
  ValueId value_of(const Tensor& tensor);

  /// While a pattern is watched, the shape of each new variable may tell its number of entries. So
  /// reading such a shape counts them, and so does using such a variable once the watch is over.
  /// Gives the pattern that was watched before.
  std::shared_ptr<TracedPattern> watch(std::shared_ptr<TracedPattern> pattern) {
    return std::exchange(watched_, std::move(pattern));
  }
  TracedPattern* watched() const { return watched_.get(); }

  /// Ends the recording. Data and variables of outer traces that were used are the constants.
  ClosedProgram finish(std::span<const Tensor> outputs);

 private:
  TraceId id_;
  Trace* outer_;
  std::shared_ptr<TracedPattern> watched_;
  Program program_;
  std::vector<ValueId> arguments_;
  std::vector<Tensor> constants_;
  std::unordered_map<const TensorState*, ValueId> captured_;
};

/// Records one equation in the open trace; with none open, runs it at once.
TOPOS_API std::vector<Tensor> bind_all(const Primitive& primitive, Attributes attributes,
                                       std::span<const Tensor> operands);

/// The same for a primitive with one result.
Tensor bind(const Primitive& primitive, Attributes attributes,
            std::initializer_list<Tensor> operands);

/// For an operation that is made of several equations: with no trace open, `body` is traced and
/// runs as one plan, so that its broadcasts and casts take no memory.
Tensor as_one_operation(FunctionRef<Tensor()> body);

/// The same for an operation with several results.
std::vector<Tensor> as_one_operation_of_many(FunctionRef<std::vector<Tensor>()> body);

// With a signature, `body` is traced only the first time. It must then read no setting that the
// signature lacks. Where verification is on, that is checked at every call.

Tensor as_one_operation(const CallSignature& signature, FunctionRef<Tensor()> body);
std::vector<Tensor> as_one_operation_of_many(const CallSignature& signature,
                                             FunctionRef<std::vector<Tensor>()> body);

}  // namespace topos::detail
