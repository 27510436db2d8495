// Channels-last convolution in cuDNN.

#include "backends/cuda/dense.hpp"

#ifdef TOPOS_WITH_CUDNN

#include <map>
#include <mutex>

#include <cudnn.h>

namespace topos::plugin {
namespace {

/// cuDNN opens its parts and cuBLASLt by name on first use, and aborts the process if one is
/// missing. So they are loaded here, and a partial installation counts as none.
SharedLibrary load_dnn() {
  const SharedLibrary library = optional_library(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  std::filesystem::path file = file_of(TOPOS_LOOK_UP(library, cudnnCreate));
  const auto parts =
      CUDNN_MAJOR >= 9 ? std::vector{"graph", "ops", "cnn"} : std::vector{"ops_infer", "cnn_infer"};
  for (const char* part : parts) {
    optional_library(file.replace_filename(fmt::format("libcudnn_{}.so.{}", part, CUDNN_MAJOR)));
  }
  // Its builds for CUDA 12 and 13 have one name, and each wants that release's cuBLASLt.
  const std::size_t cuda = TOPOS_LOOK_UP(library, cudnnGetCudartVersion)();
  optional_library(fmt::format("libcublasLt.so.{}", cuda / 1000));
  return library;
}

struct Dnn {
  SharedLibrary library = load_dnn();
  TOPOS_LIBRARY_FUNCTION(status_name, cudnnGetErrorString);
  TOPOS_LIBRARY_FUNCTION(create_session, cudnnCreate);
  TOPOS_LIBRARY_FUNCTION(set_stream, cudnnSetStream);
  TOPOS_LIBRARY_FUNCTION(create_tensor, cudnnCreateTensorDescriptor);
  TOPOS_LIBRARY_FUNCTION(destroy_tensor, cudnnDestroyTensorDescriptor);
  TOPOS_LIBRARY_FUNCTION(set_tensor, cudnnSetTensor4dDescriptor);
  TOPOS_LIBRARY_FUNCTION(create_filter, cudnnCreateFilterDescriptor);
  TOPOS_LIBRARY_FUNCTION(destroy_filter, cudnnDestroyFilterDescriptor);
  TOPOS_LIBRARY_FUNCTION(set_filter, cudnnSetFilter4dDescriptor);
  TOPOS_LIBRARY_FUNCTION(create_geometry, cudnnCreateConvolutionDescriptor);
  TOPOS_LIBRARY_FUNCTION(destroy_geometry, cudnnDestroyConvolutionDescriptor);
  TOPOS_LIBRARY_FUNCTION(set_geometry, cudnnSetConvolution2dDescriptor);
  TOPOS_LIBRARY_FUNCTION(set_math, cudnnSetConvolutionMathType);
  TOPOS_LIBRARY_FUNCTION(workspace_size, cudnnGetConvolutionForwardWorkspaceSize);
  TOPOS_LIBRARY_FUNCTION(convolve, cudnnConvolutionForward);

  /// A session serves one thread and one stream at a time, so this is held while one is in use.
  std::mutex mutex;
  /// One a device, kept until the process ends.
  std::map<int, cudnnHandle_t> sessions;
};

Dnn& dnn() {
  static auto* const loaded = new Dnn;
  return *loaded;
}

template <class Exception = std::runtime_error>
void check_dnn(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS) {
    fail<Exception>("cuDNN: {}: {}", action, dnn().status_name(status));
  }
}

/// cuDNN has many statuses for a shape, a type or a card that it does not take. Until a kernel has
/// been chosen, each leaves the convolution to the project's own.
constexpr auto kCheckSupport = check_dnn<Unsupported>;

/// The library's mutex is held, and the device is current.
cudnnHandle_t dnn_session(int device) {
  cudnnHandle_t& session = dnn().sessions[device];
  if (session == nullptr) {
    kCheckSupport(dnn().create_session(&session), "starting");
    stop_at_exit();
  }
  return session;
}

template <class Handle>
using DnnDescriptor = Descriptor<Handle, cudnnStatus_t>;

/// Makes a descriptor, and gives `arguments` to the function that fills it in.
template <class Handle, class Set, class... Args>
DnnDescriptor<Handle> describe_by(cudnnStatus_t (*create)(Handle*),
                                  cudnnStatus_t (*destroy)(Handle), Set set, Args... arguments) {
  Handle made = nullptr;
  kCheckSupport(create(&made), "describing a convolution");
  DnnDescriptor<Handle> descriptor(made, destroy);
  kCheckSupport(set(made, arguments...), "describing a convolution");
  return descriptor;
}

cudnnDataType_t dnn_type(abi::Scalar scalar) {
  switch (scalar) {
    case abi::Scalar::f16:
      return CUDNN_DATA_HALF;
    case abi::Scalar::bf16:
      return CUDNN_DATA_BFLOAT16;
    case abi::Scalar::f32:
      return CUDNN_DATA_FLOAT;
    case abi::Scalar::f64:
      break;
  }
  return CUDNN_DATA_DOUBLE;
}

class Convolution final : public DenseRoutine {
 public:
  Convolution(int device, const abi::DenseShape& shape, const abi::ConvolutionShape& sizes)
      : factors_(shape.factors),
        image_(
            describe_image(sizes.batch, sizes.channels, sizes.height.length, sizes.width.length)),
        result_(describe_image(sizes.batch, sizes.filters, sizes.height.positions(),
                               sizes.width.positions())),
        filters_(describe_by(dnn().create_filter, dnn().destroy_filter, dnn().set_filter,
                             dnn_type(factors_), CUDNN_TENSOR_NHWC, sizes.filters, sizes.channels,
                             sizes.height.taps, sizes.width.taps)),
        geometry_(describe_by(
            dnn().create_geometry, dnn().destroy_geometry, dnn().set_geometry, sizes.height.padding,
            sizes.width.padding, sizes.height.stride, sizes.width.stride, sizes.height.dilation,
            sizes.width.dilation, CUDNN_CROSS_CORRELATION,
            factors_ == abi::Scalar::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)) {
    // Left to itself, cuDNN would narrow f32 to TF32.
    const bool keeps_bits = factors_ == abi::Scalar::f32 && !shape.tf32;
    kCheckSupport(
        dnn().set_math(geometry_.get(), keeps_bits ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH),
        "describing a convolution");
    const UseDevice use(device);
    const std::lock_guard lock(dnn().mutex);
    session_ = dnn_session(device);
    kCheckSupport(dnn().workspace_size(session_, image_.get(), filters_.get(), geometry_.get(),
                                       result_.get(), kAlgorithm, &workspace_bytes_),
                  "choosing a kernel");
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(Stream stream, const abi::DenseOperands& operands) const override {
    const std::lock_guard lock(dnn().mutex);
    check_dnn(dnn().set_stream(session_, stream), "choosing a stream");
    check_dnn(dnn().convolve(session_, scale_factor(factors_, 1), image_.get(), operands.left,
                             filters_.get(), operands.right, geometry_.get(), kAlgorithm,
                             operands.workspace, workspace_bytes_, scale_factor(factors_, 0),
                             result_.get(), operands.result),
              "convolving");
  }

 private:
  /// Winograd's and the Fourier transform would not keep the error bound of a dot product.
  static constexpr auto kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

  DnnDescriptor<cudnnTensorDescriptor_t> describe_image(int batch, int channels,
                                                        std::int64_t height,
                                                        std::int64_t width) const {
    return describe_by(dnn().create_tensor, dnn().destroy_tensor, dnn().set_tensor,
                       CUDNN_TENSOR_NHWC, dnn_type(factors_), batch, channels,
                       static_cast<int>(height), static_cast<int>(width));
  }

  abi::Scalar factors_;
  DnnDescriptor<cudnnTensorDescriptor_t> image_;
  DnnDescriptor<cudnnTensorDescriptor_t> result_;
  DnnDescriptor<cudnnFilterDescriptor_t> filters_;
  DnnDescriptor<cudnnConvolutionDescriptor_t> geometry_;
  cudnnHandle_t session_ = nullptr;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<DenseRoutine> make_convolution(int device, const abi::DenseShape& shape) {
  return std::make_unique<Convolution>(device, shape, shape.convolution);
}

}  // namespace topos::plugin

#else

namespace topos::plugin {

std::unique_ptr<DenseRoutine> make_convolution(int /*device*/, const abi::DenseShape& /*shape*/) {
  fail<Unsupported>("the plug-in was built without cuDNN's headers");
}

}  // namespace topos::plugin

#endif
