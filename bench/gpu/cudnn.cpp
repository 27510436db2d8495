// cuDNN is no part of the toolkit, so it is loaded here: the other benchmarks run without it.

#include <fmt/core.h>

#include "bench/gpu/card.hpp"
#include "bench/gpu/dense.hpp"

#ifdef TOPOS_WITH_CUDNN

#include <cudnn.h>
#include <dlfcn.h>

namespace topos::bench {
namespace {

/// Null if it is absent.
void* cudnn_library() {
  static void* const library =
      dlopen(fmt::format("libcudnn.so.{}", CUDNN_MAJOR).c_str(), RTLD_LAZY);
  return library;
}

template <class Function>
Function* cudnn_function(const char* name) {
  void* function = dlsym(cudnn_library(), name);
  if (function == nullptr) {
    throw std::runtime_error(fmt::format("cuDNN: {}", dlerror()));
  }
  return reinterpret_cast<Function*>(function);
}

#define DNN(name) cudnn_function<decltype(cudnn##name)>("cudnn" #name)

template <class Handle>
using Described = std::unique_ptr<std::remove_pointer_t<Handle>, cudnnStatus_t (*)(Handle)>;

/// Makes a handle, and gives `arguments` to the function that sets it up.
template <class Handle, class Set, class... Args>
Described<Handle> described(cudnnStatus_t (*make)(Handle*), cudnnStatus_t (*destroy)(Handle),
                            Set set, Args... arguments) {
  Handle handle = nullptr;
  check(make(&handle));
  Described<Handle> owner(handle, destroy);
  check(set(handle, arguments...));
  return owner;
}

Described<cudnnTensorDescriptor_t> described_images(ImageShape shape) {
  return described(DNN(CreateTensorDescriptor), DNN(DestroyTensorDescriptor),
                   DNN(SetTensor4dDescriptor), CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, shape.batch,
                   shape.channels, shape.height, shape.width);
}

class CudnnChain final : public Solver {
 public:
  explicit CudnnChain(const BatchNormPoolProblem& problem)
      : pooled_shape_{problem.shape.batch, problem.shape.channels, problem.shape.height / kWindow,
                      problem.shape.width / kWindow},
        images_(described_images(problem.shape)),
        channels_(described_images({1, problem.shape.channels, 1, 1})),
        pooled_images_(described_images(pooled_shape_)),
        x_(upload(problem.x)),
        scale_(upload(problem.scale)),
        shift_(upload(problem.shift)),
        normal_(allocate(problem.x.size() * sizeof(float))),
        pooled_(allocate(outputs() * sizeof(float))) {}

  /// It keeps no running or saved statistics, since topos's side gives none.
  void run() override {
    check(normalise_(library_.get(), CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, images_.get(),
                     x_.get(), images_.get(), normal_.get(), channels_.get(), scale_.get(),
                     shift_.get(), 1, nullptr, nullptr, BatchNormPoolProblem::kEpsilon, nullptr,
                     nullptr));
    check(activate_(library_.get(), relu_.get(), &kOne, images_.get(), normal_.get(), &kZero,
                    images_.get(), normal_.get()));
    check(pool_(library_.get(), windows_.get(), &kOne, images_.get(), normal_.get(), &kZero,
                pooled_images_.get(), pooled_.get()));
    check(cudaStreamSynchronize(stream_.get()));
  }

  std::vector<float> answer() const override { return download(pooled_.get(), outputs()); }

 private:
  static constexpr int kWindow = 2;

  std::size_t outputs() const {
    const auto [batch, channels, height, width] = pooled_shape_;
    return static_cast<std::size_t>(batch) * channels * height * width;
  }

  decltype(&cudnnBatchNormalizationForwardTraining) normalise_ =
      DNN(BatchNormalizationForwardTraining);
  decltype(&cudnnActivationForward) activate_ = DNN(ActivationForward);
  decltype(&cudnnPoolingForward) pool_ = DNN(PoolingForward);

  ImageShape pooled_shape_;
  Stream stream_ = new_stream();
  Described<cudnnHandle_t> library_ =
      described(DNN(Create), DNN(Destroy), DNN(SetStream), stream_.get());
  Described<cudnnActivationDescriptor_t> relu_ =
      described(DNN(CreateActivationDescriptor), DNN(DestroyActivationDescriptor),
                DNN(SetActivationDescriptor), CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0.0);
  Described<cudnnPoolingDescriptor_t> windows_ = described(
      DNN(CreatePoolingDescriptor), DNN(DestroyPoolingDescriptor), DNN(SetPooling2dDescriptor),
      CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, kWindow, kWindow, 0, 0, kWindow, kWindow);
  Described<cudnnTensorDescriptor_t> images_;
  Described<cudnnTensorDescriptor_t> channels_;
  Described<cudnnTensorDescriptor_t> pooled_images_;
  Memory x_;
  Memory scale_;
  Memory shift_;
  Memory normal_;
  Memory pooled_;
};

}  // namespace

std::vector<BatchNormPoolPeer> cudnn_peers(int device_index) {
  if (cudnn_library() == nullptr) {
    fmt::print(stderr, "skipped: the cuDNN peer, for want of libcudnn.so.{}\n", CUDNN_MAJOR);
    return {};
  }
  return {{"cudnn", std::to_string(DNN(GetVersion)()), prepare_on<CudnnChain>(device_index)}};
}

}  // namespace topos::bench

#else

std::vector<topos::bench::BatchNormPoolPeer> topos::bench::cudnn_peers(int /*device_index*/) {
  fmt::print(stderr, "skipped: the cuDNN peer, whose headers the build did not find\n");
  return {};
}

#endif
