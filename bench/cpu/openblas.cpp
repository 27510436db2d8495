// OpenBLAS picks its kernels as it is loaded, by the processor's model number, and gives a model
// that is newer than itself the kernels of a Pentium 4. So it is loaded here, once it has been
// told.

#include <array>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include <cblas.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include "bench/cpu/peers.hpp"

namespace topos::bench {
namespace {

/// A choice that the user has made stands.
void choose_openblas_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl")) {
    setenv("OPENBLAS_CORETYPE", "SkylakeX", /*replace=*/0);
  } else if (__builtin_cpu_supports("avx2")) {
    setenv("OPENBLAS_CORETYPE", "Haswell", /*replace=*/0);
  }
#endif
}

template <class Function>
Function* openblas_function(const char* name) {
  void* library = dlopen(TOPOS_OPENBLAS, RTLD_NOW);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) {
    throw std::runtime_error(fmt::format("OpenBLAS: {}", dlerror()));
  }
  return reinterpret_cast<Function*>(function);
}

/// Rows that start on a cache line are faster for every kernel that reads them in place.
class AlignedFloats {
 public:
  explicit AlignedFloats(const std::vector<float>& values) : lines_(values.size() / kLine + 1) {
    std::memcpy(lines_.data(), values.data(), values.size() * sizeof(float));
  }

  float* data() { return reinterpret_cast<float*>(lines_.data()); }
  const float* data() const { return reinterpret_cast<const float*>(lines_.data()); }

 private:
  static constexpr std::size_t kLine = 16;
  struct alignas(kLine * sizeof(float)) Line {
    std::array<float, kLine> values;
  };

  std::vector<Line> lines_;
};

class Sgemm final : public Solver {
 public:
  explicit Sgemm(const MatmulProblem& problem)
      : shape_(problem.shape),
        left_(problem.left),
        right_(problem.right),
        result_(std::vector<float>(elements())) {}

  void run() override {
    sgemm_(CblasRowMajor, CblasNoTrans, CblasNoTrans, shape_.rows, shape_.columns, shape_.inner, 1,
           left_.data(), shape_.inner, right_.data(), shape_.columns, 0, result_.data(),
           shape_.columns);
  }

  std::vector<float> answer() const override {
    return {result_.data(), result_.data() + elements()};
  }

 private:
  std::int64_t elements() const { return std::int64_t{shape_.rows} * shape_.columns; }

  decltype(cblas_sgemm)* sgemm_ = openblas_function<decltype(cblas_sgemm)>("cblas_sgemm");
  MatmulShape shape_;
  AlignedFloats left_;
  AlignedFloats right_;
  AlignedFloats result_;
};

}  // namespace

MatmulPeer openblas_peer() {
  choose_openblas_kernels();
  // The configuration names the kernels that were picked.
  return {"openblas", openblas_function<decltype(openblas_get_config)>("openblas_get_config")(),
          [](const MatmulProblem& problem) { return std::make_unique<Sgemm>(problem); }};
}

}  // namespace topos::bench
