// Compiles the GPU kernels of the benchmarks' workloads with no card, for machine_code.py to read.
// Each workload gets a folder, with its plan and the kernel cache's one file.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

#include <topos/kernel_cache.hpp>
#include <topos/layouts.hpp>

#include "bench/common/cases.hpp"
#include "bench/common/lorenz.hpp"
#include "examples/support/sha256.hpp"
#include "topos/io.hpp"

namespace topos::bench {
namespace {

class Compiler {
 public:
  Compiler(const std::string& architecture, std::filesystem::path folder)
      : device_("offline:" + architecture), folder_(std::move(folder)) {}

  template <class Function, class... Shapes>
  void add(const std::string& name, Function function, const Shapes&... shapes) const {
    save(name, [&] { return jit(function).plan(symbolic(shapes).to(device_)...); });
  }

  void add_network(const std::string& name, std::int64_t batch) const {
    const io::Model model = io::load_model(name).to(device_);
    const Shape input{batch, model.network()->layers.front().shape()[0]};
    save(name, [&] { return model.plan({{"x", symbolic(input).to(device_)}}); });
  }

 private:
  template <class Plan>
  void save(const std::string& name, Plan plan) const {
    set_kernel_cache({.directory = folder_ / name});
    const PlanSummary summary = plan();
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(folder_ / name / "plan.txt");
    file << summary << std::flush;
  }

  DeviceId device_;
  std::filesystem::path folder_;
};

void add_dense(const Compiler& compiler) {
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  compiler.add("matmul:4096x4096x4096", product, Shape{4096, 4096}, Shape{4096, 4096});
  compiler.add("matmul:1024x1024x1024", product, Shape{1024, 1024}, Shape{1024, 1024});

  // As within a network: channels last, and the weights as they are packed.
  const auto convolution = [](const Tensor& x, const Tensor& weights, const Tensor& bias) {
    const Tensor y = conv(transpose(x, {0, 3, 1, 2}), transpose(weights, {3, 2, 0, 1}),
                          {.padding = {{1, 1}, {1, 1}}});
    return relu(transpose(y, {0, 2, 3, 1}) + bias);
  };
  compiler.add("conv3x3:64x64x56x56", convolution, Shape{64, 56, 56, 64}, Shape{3, 3, 64, 64},
               Shape{64});

  const auto chain = [](const Tensor& x, const Tensor& scale, const Tensor& shift) {
    return max_pool(relu(batch_norm_training(x, scale, shift).output), {2, 2});
  };
  compiler.add("batch_norm_pool:64x64x56x56", chain, Shape{64, 64, 56, 56}, Shape{64}, Shape{64});
}

void add_sparse(const Compiler& compiler) {
  constexpr std::int32_t kSize = 65'536;
  std::mt19937 random;
  const SparseTensor matrix = matrix_of(uniform_matrix(kSize, random));
  const auto product = [&](const Tensor& x) { return matmul(matrix, x); };
  compiler.add("uniform:65536x1", product, Shape{kSize, 1});
  compiler.add("uniform:65536x256", product, Shape{kSize, 256});
  compiler.add_network("random:1024x30", 60'000);
  compiler.add_network("random:16384x2", 2048);
}

void add_memory_bound(const Compiler& compiler) {
  const Shape matrix{16'384, 8192};
  compiler.add("copy", [](const Tensor& x) { return x * 1; }, matrix);
  compiler.add("transpose", [](const Tensor& x) { return transpose(x) * 1; }, matrix);
  compiler.add("row_sums", [](const Tensor& x) { return sum(x, {1}); }, matrix);
  compiler.add("column_sums", [](const Tensor& x) { return sum(x, {0}); }, matrix);
}

void add_loops(const Compiler& compiler) {
  const Shape paths{4096};
  const auto lorenz = [](const Tensor& x, const Tensor& y, const Tensor& z) {
    return integrated({x, y, z}, 1000);
  };
  compiler.add("lorenz:4096x1000", lorenz, paths, paths, paths);
  compiler.add("circuit:sha256", example::Sha256Circuit::compile({.check_sources = false}),
               Shape{65'536, example::Sha256Circuit::kBlockBytes});
}

}  // namespace
}  // namespace topos::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: kernel_code ARCHITECTURE FOLDER\n";
    return 2;
  }
  try {
    using namespace topos::bench;
    const Compiler compiler(argv[1], argv[2]);
    for (const auto add : {add_dense, add_sparse, add_memory_bound, add_loops}) add(compiler);
  } catch (const std::exception& error) {
    std::cerr << "kernel_code: " << error.what() << '\n';
    return 1;
  }
}
