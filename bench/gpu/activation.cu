// The peer's bias and clamp in one pass. Memory bandwidth bounds it, so each thread moves 16 bytes.

#ifdef TOPOS_BENCH_HIP
#include <hip/hip_runtime.h>
#endif

#include "bench/gpu/vendor.hpp"

namespace topos::bench {
namespace {

constexpr int kThreads = 256;

__device__ float activate(float value, Activation activation) {
  return fminf(fmaxf(value + activation.bias, 0.0F), activation.cap);
}

__global__ void activate_all(float4* vectors, std::int64_t count, Activation activation) {
  const std::int64_t index = static_cast<std::int64_t>(blockIdx.x) * kThreads + threadIdx.x;
  if (index < count) {
    const float4 vector = vectors[index];
    vectors[index] = make_float4(activate(vector.x, activation), activate(vector.y, activation),
                                 activate(vector.z, activation), activate(vector.w, activation));
  }
}

}  // namespace

void launch_activation(float* values, std::int64_t count, Activation activation,
                       GPU(Stream_t) stream) {
  const std::int64_t vectors = (count + kActivationVector - 1) / kActivationVector;
  const auto blocks = static_cast<unsigned>((vectors + kThreads - 1) / kThreads);
  activate_all<<<blocks, kThreads, 0, stream>>>(reinterpret_cast<float4*>(values), vectors,
                                                activation);
}

}  // namespace topos::bench
