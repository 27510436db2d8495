// Dense products and convolutions in the vendor's libraries, for `fast` numerics.
//
// Tensor cores are worth a copy of a factor that the library cannot read where it lies, and a
// convolution's loss of its epilogue. Without them, only a GEMM that needs no copy goes there.

#include <cstring>
#include <limits>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"
#include "backends/gpu/lower/vendor_shapes.hpp"
#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/state.hpp"
#include "kernels/math/cast.hpp"

namespace topos::detail::gpu {
namespace {

Scalar scalar_of(DType dtype) {
  if (dtype == DType::f16) return Scalar::f16;
  if (dtype == DType::bf16) return Scalar::bf16;
  return dtype == DType::f32 ? Scalar::f32 : Scalar::f64;
}

/// f16 or bf16, if a factor is stored in that and summed in f32.
std::optional<DType> half_of(const ProductDTypes& dtypes) {
  for (const DType stored : {dtypes.left, dtypes.right}) {
    if (is_narrow_float(stored) && dtypes.accumulator == DType::f32) return stored;
  }
  return std::nullopt;
}

/// The constant that `node` loads, if it is one.
const Tensor* constant_of(const ScheduleBuilder& builder, const Expression::Node* node) {
  if (node == nullptr) return nullptr;
  const Location location = builder.plan().locations[node->value];
  return location.kind == Location::Kind::constant ? &builder.constants()[location.index] : nullptr;
}

/// Whether the expression is a constant whose every bit is clear.
bool is_zero(const ScheduleBuilder& builder, const Expression& expression) {
  const bool only_casts =
      std::all_of(expression.nodes.begin() + 1, expression.nodes.end(),
                  [](const Expression::Node& node) { return node.primitive == &kCast; });
  const Expression::Node& first = expression.nodes.front();
  const Tensor* constant = only_casts && first.kind == Expression::Node::Kind::load
                               ? constant_of(builder, &first)
                               : nullptr;
  if (constant == nullptr) return false;
  const HostBufferRef buffer = host_buffer(*constant);
  const std::byte* element = buffer->data() + first.access.offset * size_of(first.dtype);
  return std::all_of(element, element + size_of(first.dtype),
                     [](std::byte part) { return part == std::byte{0}; });
}

/// The elements that `access` reads of an f32 constant, in `dtype`, if that holds them exactly.
std::optional<std::vector<std::byte>> narrowed(const Tensor& constant, const Access& access,
                                               std::int64_t elements, DType dtype) {
  const HostBufferRef buffer = host_buffer(constant);
  std::vector<std::byte> bytes(elements * size_of(dtype));
  bool is_exact = true;
  dispatch(dtype, [&]<class T>(T) {
    access.for_each_run(0, elements, [&](std::int64_t done, std::int64_t first, Access::Axis run) {
      for (std::int64_t i = 0; i < run.length; ++i) {
        const float value = buffer->data<float>()[first + i * run.stride];
        const T narrow = math::cast<T>(value);
        is_exact &= math::cast<float>(narrow) == value;
        std::memcpy(&bytes[(done + i) * sizeof(T)], &narrow, sizeof(T));
      }
    });
  });
  return is_exact ? std::optional(std::move(bytes)) : std::nullopt;
}

/// A factor in the library's dtype, and how it gets to where the library reads it.
struct VendorFactor {
  Expression value;
  std::int64_t elements;
  abi::MatrixLayout layout;
  bool needs_copy = true;
  /// The copy, if it could be made once and for all.
  std::optional<std::vector<std::byte>> packed;

  Reference place(ScheduleBuilder& builder) {
    if (packed) return builder.data(std::move(*packed));
    const auto size = static_cast<std::int64_t>(size_of(value.dtype()));
    if (!needs_copy) {
      const Reference whole = builder.value(value.nodes.front().value);
      return {whole.slot, whole.offset + value.nodes.front().access.offset * size};
    }
    const Reference copy = builder.workspace(elements * size);
    const auto [kernel, launch] = instantiate_map(builder, elements, builder.bind(value));
    builder.launch(kernel, launch, {copy});
    return copy;
  }
};

/// `value` is over `shape`, which is [batch, rows, columns]. Gives nothing if it has no exact form
/// in `dtype`, or if its copy would be larger than its source.
std::optional<VendorFactor> vendor_factor(const ScheduleBuilder& builder, Expression value,
                                          const Shape& shape, DType dtype, bool must_be_packed) {
  if (is_narrow_float(dtype) && value.dtype_before_cast() == dtype) value.nodes.pop_back();
  const Access access = value.nodes.front().access;
  const Tensor* constant = constant_of(builder, value.only_load());
  const bool is_plain =
      value.only_load() != nullptr && value.dtype() == dtype && access.offset % pack_of(dtype) == 0;
  const bool has_dtype = value.dtype() == dtype;
  const bool is_single = value.dtype() == DType::f32;
  VendorFactor factor{
      std::move(value), shape.elements(), {Order::row_major, shape[2], shape[1] * shape[2]}};
  const auto layout = matrix_layout(access, shape);
  if (is_plain && layout && (!must_be_packed || Access{access.axes}.is_identity())) {
    factor.layout = *layout;
    factor.needs_copy = false;
    return factor;
  }
  if (access.repeats()) return std::nullopt;
  // Casts of constants are done early, so f16 weights arrive here in f32.
  if (constant != nullptr && is_single) {
    factor.packed = narrowed(*constant, access, factor.elements, dtype);
  }
  return has_dtype || factor.packed ? std::optional(std::move(factor)) : std::nullopt;
}

/// A convolution's right factor as [filters, depth], if strides can say that.
std::optional<Expression> by_filter(const MatmulStep& step) {
  Expression filters = step.right;
  Access& access = filters.nodes.front().access;
  const std::optional<SplitAccess> split = split_at(access, step.columns);
  if (!split) return std::nullopt;
  std::vector<Access::Axis> axes = split->columns.axes;
  axes.insert(axes.end(), split->rows.axes.begin(), split->rows.axes.end());
  access = Access::of(axes, access.offset);
  return filters;
}

/// The epilogue for results in `dtype`, if all that it does starts by rounding them to that.
std::optional<Expression> epilogue_from(Expression epilogue, DType dtype) {
  const auto own =
      std::ranges::find(epilogue.nodes, Expression::Node::Kind::result, &Expression::Node::kind);
  if (own->dtype == dtype) return epilogue;
  const auto number = static_cast<std::size_t>(own - epilogue.nodes.begin());
  const auto rounds_if_it_reads = [&](const Expression::Node& node) {
    return std::ranges::count(node.operands, number) == 0 ||
           (node.primitive == &kCast && node.dtype == dtype);
  };
  if (epilogue.is_result() || !std::ranges::all_of(epilogue.nodes, rounds_if_it_reads)) {
    return std::nullopt;
  }
  own->dtype = dtype;
  return epilogue.nodes.size() == 2 ? Expression::result(dtype) : epilogue;
}

/// Whether all that the program does with `value` starts by rounding it to `dtype`.
bool is_only_rounded(const detail::Graph& graph, ValueId value, DType dtype) {
  return !graph.is_output(value) &&
         std::ranges::all_of(graph.readers(value), [&](EquationIndex index) {
           const Equation& reader = graph.equation(index);
           return reader.family() == Family::view
                      ? is_only_rounded(graph, reader.results[0], dtype)
                      : reader.primitive == &kCast && graph.form(reader.results[0]).dtype == dtype;
         });
}

/// A convolution can only give the dtype of its factors. If later steps round its f32 result to
/// that anyway, this is the epilogue that widens it for them.
std::optional<Expression> widening_epilogue(const ScheduleBuilder& builder, const MatmulStep& step,
                                            DType dtype) {
  if (!step.epilogue.is_result() ||
      !is_only_rounded(detail::Graph(*builder.plan().program), builder.step().results[0], dtype)) {
    return std::nullopt;
  }
  Expression epilogue = Expression::result(dtype);
  epilogue.nodes.push_back({.kind = Expression::Node::Kind::apply,
                            .dtype = DType::f32,
                            .primitive = &kCast,
                            .operands = {0}});
  return epilogue;
}

struct VendorCall {
  DenseShape shape;
  VendorFactor left, right;
  DType factors, result;
  Expression epilogue;
};

std::optional<VendorCall> call_in(const ScheduleBuilder& builder, const MatmulStep& step,
                                  DType dtype) {
  // A grid has no more blocks along the axis that a library gives to the batch.
  constexpr std::int64_t kLargestBatch = 65535;
  const bool is_half = dtype != step.dtypes.accumulator;
  const bool tf32 = dtype == DType::f32 && builder.target().allows_tf32;
  const std::optional<abi::ConvolutionShape> convolution = as_convolution(step);
  std::optional<Expression> epilogue = epilogue_from(step.epilogue, dtype);
  if (convolution && !epilogue) epilogue = widening_epilogue(builder, step, dtype);
  const DType result = epilogue ? dtype : step.dtypes.accumulator;
  DenseShape shape{.factors = scalar_of(dtype), .result = scalar_of(result), .tf32 = tf32};
  std::optional<VendorFactor> left;
  std::optional<VendorFactor> right;

  if (convolution) {
    const std::optional<Expression> filters = by_filter(step);
    if (!(is_half || tf32) || !epilogue || !filters ||
        !is_zero(builder, *step.left_patches->fill)) {
      return std::nullopt;
    }
    shape.kind = abi::DenseKind::convolution;
    shape.convolution = *convolution;
    const std::int64_t image = last_position(step.left.nodes.front().access) + 1;
    left = vendor_factor(builder, step.left, {1, 1, image}, dtype, true);
    right = vendor_factor(builder, *filters, {1, step.columns, step.depth}, dtype, true);
  } else if (!step.left_patches && !step.right_patches && step.batch <= kLargestBatch &&
             std::max({step.rows, step.depth, step.columns}) <=
                 std::numeric_limits<std::int32_t>::max()) {
    left = vendor_factor(builder, step.left, {step.batch, step.rows, step.depth}, dtype, false);
    right =
        vendor_factor(builder, step.right, {step.batch, step.depth, step.columns}, dtype, false);
  }
  if (!left || !right || (!is_half && !tf32 && (left->needs_copy || right->needs_copy))) {
    return std::nullopt;
  }
  shape.gemm = {static_cast<std::int32_t>(step.batch),
                static_cast<std::int32_t>(step.rows),
                static_cast<std::int32_t>(step.depth),
                static_cast<std::int32_t>(step.columns),
                left->layout,
                right->layout};
  return VendorCall{shape, std::move(*left), std::move(*right),
                    dtype, result,           epilogue.value_or(step.epilogue)};
}

}  // namespace

bool suits_tensor_cores(const Target& target, const MatmulStep& step) {
  const std::optional<DType> half = half_of(step.dtypes);
  if (!target.dense_workspace ||
      !(half || (target.allows_tf32 && step.dtypes.accumulator == DType::f32))) {
    return false;
  }
  // Any shape tells whether there is a library.
  constexpr std::int32_t kSide = 64;
  constexpr abi::MatrixLayout kRows{Order::row_major, kSide, 0};
  try {
    target.dense_workspace({.kind = abi::DenseKind::gemm,
                            .factors = scalar_of(half.value_or(DType::f32)),
                            .result = Scalar::f32,
                            .tf32 = !half,
                            .gemm = {1, kSide, kSide, kSide, kRows, kRows}});
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

bool launch_vendor_dense(ScheduleBuilder& builder, const MatmulStep& step, Reference result) {
  const auto& workspace_for = builder.target().dense_workspace;
  if (!workspace_for || !is_floating(step.dtypes.accumulator)) return false;
  const std::optional<DType> half = half_of(step.dtypes);
  std::optional<VendorCall> call = half ? call_in(builder, step, *half) : std::nullopt;
  if (!call) call = call_in(builder, step, step.dtypes.accumulator);
  if (!call) return false;
  std::size_t workspace_bytes = 0;
  try {
    workspace_bytes = workspace_for(call->shape);
  } catch (const Unsupported& reason) {
    builder.remark(reason.what());
    return false;
  }

  const std::int64_t outputs = step.batch * step.rows * step.columns;
  const Reference product =
      call->epilogue.is_result() ? result : builder.workspace(outputs * size_of(call->result));
  builder.remark(
      fmt::format("factors in {}", call->shape.tf32 ? "TF32" : to_string(call->factors)));
  builder.add(VendorDense{call->shape, call->left.place(builder), call->right.place(builder),
                          product, builder.workspace(workspace_bytes)});
  if (!call->epilogue.is_result()) {
    launch_add_chunks(builder, {product, call->result, 1, outputs}, builder.bind(call->epilogue),
                      result);
  }
  return true;
}

}  // namespace topos::detail::gpu
