// GEMM in cuBLASLt. Its matrices are column-major, so it is given the product's transpose: the
// right factor comes first.

#include <map>
#include <mutex>
#include <numeric>

#include <cublasLt.h>

#include "backends/cuda/dense.hpp"

namespace topos::plugin {
namespace {

struct Blas {
  SharedLibrary library = optional_library(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
  TOPOS_LIBRARY_FUNCTION(status_name, cublasLtGetStatusName);
  TOPOS_LIBRARY_FUNCTION(create_session, cublasLtCreate);
  TOPOS_LIBRARY_FUNCTION(create_operation, cublasLtMatmulDescCreate);
  TOPOS_LIBRARY_FUNCTION(destroy_operation, cublasLtMatmulDescDestroy);
  TOPOS_LIBRARY_FUNCTION(set_operation, cublasLtMatmulDescSetAttribute);
  TOPOS_LIBRARY_FUNCTION(create_layout, cublasLtMatrixLayoutCreate);
  TOPOS_LIBRARY_FUNCTION(destroy_layout, cublasLtMatrixLayoutDestroy);
  TOPOS_LIBRARY_FUNCTION(set_layout, cublasLtMatrixLayoutSetAttribute);
  TOPOS_LIBRARY_FUNCTION(create_preference, cublasLtMatmulPreferenceCreate);
  TOPOS_LIBRARY_FUNCTION(destroy_preference, cublasLtMatmulPreferenceDestroy);
  TOPOS_LIBRARY_FUNCTION(set_preference, cublasLtMatmulPreferenceSetAttribute);
  TOPOS_LIBRARY_FUNCTION(choose, cublasLtMatmulAlgoGetHeuristic);
  TOPOS_LIBRARY_FUNCTION(multiply, cublasLtMatmul);

  /// Guards the map. A session itself may serve several threads at once.
  std::mutex mutex;
  /// One a device, kept until the process ends.
  std::map<int, cublasLtHandle_t> sessions;
};

Blas& blas() {
  static auto* const loaded = new Blas;
  return *loaded;
}

void check_blas(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) {
    return;
  }
  const std::string message = fmt::format("cuBLASLt: {}: {}", action, blas().status_name(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) {
    throw OutOfMemory(message);
  }
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH) {
    throw Unsupported(message);
  }
  throw std::runtime_error(message);
}

/// The device is current.
cublasLtHandle_t blas_session(int device) {
  const std::lock_guard lock(blas().mutex);
  cublasLtHandle_t& session = blas().sessions[device];
  if (session == nullptr) {
    check_blas(blas().create_session(&session), "starting");
    stop_at_exit();
  }
  return session;
}

template <class Handle>
using BlasDescriptor = Descriptor<Handle, cublasStatus_t>;

template <class Setter, class Owner, class Name, class Value>
void set_attribute(Setter setter, const Owner& descriptor, Name name, const Value& value) {
  check_blas(setter(descriptor.get(), name, &value, sizeof(value)), "describing a product");
}

cudaDataType blas_type(abi::Scalar scalar) {
  switch (scalar) {
    case abi::Scalar::f16:
      return CUDA_R_16F;
    case abi::Scalar::bf16:
      return CUDA_R_16BF;
    case abi::Scalar::f32:
      return CUDA_R_32F;
    case abi::Scalar::f64:
      break;
  }
  return CUDA_R_64F;
}

/// A batch of matrices as cuBLASLt sees their transposes.
struct BlasMatrices {
  BlasMatrices(abi::Scalar scalar, std::int32_t batch, std::int64_t rows, std::int64_t columns,
               const abi::MatrixLayout& given)
      : layout(nullptr, blas().destroy_layout) {
    const bool by_rows = given.order == abi::Order::row_major;
    operation = by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    cublasLtMatrixLayout_t made = nullptr;
    check_blas(blas().create_layout(&made, blas_type(scalar), by_rows ? columns : rows,
                                    by_rows ? rows : columns, given.leading),
               "describing a matrix");
    layout.reset(made);
    set_attribute(blas().set_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set_attribute(blas().set_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                  given.spacing);
    constexpr std::int64_t kOperandAlignment = 16;
    const std::int64_t pitch = std::gcd(given.leading, given.spacing) * abi::size_of(scalar);
    alignment = static_cast<std::uint32_t>(std::gcd(kOperandAlignment, pitch));
  }

  BlasDescriptor<cublasLtMatrixLayout_t> layout;
  std::int32_t operation;
  /// That of every row, or column, of every matrix.
  std::uint32_t alignment;
};

class Gemm final : public DenseRoutine {
 public:
  Gemm(int device, const abi::DenseShape& shape, const abi::GemmShape& gemm)
      : factors_(shape.factors),
        left_(shape.factors, gemm.batch, gemm.rows, gemm.depth, gemm.left),
        right_(shape.factors, gemm.batch, gemm.depth, gemm.columns, gemm.right),
        result_(shape.result, gemm.batch, gemm.rows, gemm.columns,
                {abi::Order::row_major, gemm.columns, std::int64_t{gemm.rows} * gemm.columns}),
        operation_(describe_operation(shape)) {
    const BlasDescriptor<cublasLtMatmulPreference_t> preference = describe_preference();
    const UseDevice use(device);
    session_ = blas_session(device);
    int found = 0;
    check_blas(blas().choose(session_, operation_.get(), right_.layout.get(), left_.layout.get(),
                             result_.layout.get(), result_.layout.get(), preference.get(), 1,
                             &choice_, &found),
               "choosing a kernel");
    check_blas(found > 0 ? choice_.state : CUBLAS_STATUS_NOT_SUPPORTED, "choosing a kernel");
  }

  std::size_t workspace_bytes() const override { return choice_.workspaceSize; }

  void run(Stream stream, const abi::DenseOperands& operands) const override {
    check_blas(blas().multiply(session_, operation_.get(), scale_factor(factors_, 1),
                               operands.right, right_.layout.get(), operands.left,
                               left_.layout.get(), scale_factor(factors_, 0), operands.result,
                               result_.layout.get(), operands.result, result_.layout.get(),
                               &choice_.algo, operands.workspace, choice_.workspaceSize, stream),
               "multiplying");
  }

 private:
  BlasDescriptor<cublasLtMatmulDesc_t> describe_operation(const abi::DenseShape& shape) const {
    const bool is_double = shape.factors == abi::Scalar::f64;
    const auto single = shape.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t made = nullptr;
    check_blas(blas().create_operation(&made, is_double ? CUBLAS_COMPUTE_64F : single,
                                       is_double ? CUDA_R_64F : CUDA_R_32F),
               "describing a product");
    BlasDescriptor<cublasLtMatmulDesc_t> operation(made, blas().destroy_operation);
    set_attribute(blas().set_operation, operation, CUBLASLT_MATMUL_DESC_TRANSA, right_.operation);
    set_attribute(blas().set_operation, operation, CUBLASLT_MATMUL_DESC_TRANSB, left_.operation);
    return operation;
  }

  BlasDescriptor<cublasLtMatmulPreference_t> describe_preference() const {
    // What Hopper's kernels want.
    constexpr std::uint64_t kMostWorkspaceBytes = 32 << 20;
    cublasLtMatmulPreference_t made = nullptr;
    check_blas(blas().create_preference(&made), "describing a product");
    BlasDescriptor<cublasLtMatmulPreference_t> preference(made, blas().destroy_preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      set_attribute(blas().set_preference, preference, name, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
    // The other schemes would round the parts of a split sum to the result's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, right_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, left_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_.alignment);
    return preference;
  }

  abi::Scalar factors_;
  BlasMatrices left_;
  BlasMatrices right_;
  BlasMatrices result_;
  BlasDescriptor<cublasLtMatmulDesc_t> operation_;
  cublasLtHandle_t session_ = nullptr;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace

std::unique_ptr<DenseRoutine> make_gemm(int device, const abi::DenseShape& shape) {
  // Some of its kernels lay the batch along an axis of the grid, and it may choose them for more.
  if (shape.gemm.batch > UINT16_MAX) {
    fail<Unsupported>("cuBLASLt is given at most {} matrices, not {}", UINT16_MAX,
                      shape.gemm.batch);
  }
  return std::make_unique<Gemm>(device, shape, shape.gemm);
}

}  // namespace topos::plugin
