// What NVRTC and hipRTC make of exact arithmetic, which the emulator cannot see. Each check is also
// applied to a control that is known to be inexact, and must fail there.

#include <cstdio>
#include <fstream>

#include "tests/backends/driver/fixture.hpp"
#include "tests/backends/driver/simt_kernels.hpp"
#include "tests/support/real_compilers.hpp"

namespace topos::detail::gpu::fixture {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kArithmetic = R"(
#define PROBE(name, T, expression)                                      \
  TOPOS_KERNEL(name, 64, 1, Arguments) {                                \
    T* x = reinterpret_cast<T*>(arguments.out) + 4 * thread_index().x;  \
    x[0] = expression;                                                  \
  }
TOPOS_FN float wide(math::f16 x) { return math::cast<float>(x); }

PROBE(multiply_add32, float, math::add(math::multiply(x[1], x[2]), x[3]))
PROBE(multiply_add64, double, math::add(math::multiply(x[1], x[2]), x[3]))
PROBE(divide32, float, math::divide(x[1], x[2]))
PROBE(root32, float, math::sqrt(x[1]))
PROBE(narrow16, math::f16, math::cast<math::f16>(math::fma(wide(x[1]), wide(x[2]), wide(x[3]))))

#ifdef __HIP__
PROBE(rough_root32, float, __builtin_amdgcn_sqrtf(x[1]))
PROBE(merged16, _Float16, _Float16(__builtin_fmaf(x[1], x[2], x[3])))
#else
TOPOS_FN short fma16(short a, short b, short c) {
  asm("fma.rn.f16 %0, %0, %1, %2;" : "+h"(a) : "h"(b), "h"(c));
  return a;
}
PROBE(rough_root32, float, rsqrtf(x[1]) * x[1])
PROBE(merged16, short, fma16(x[1], x[2], x[3]))
#endif
)";

/// Empty if the command fails.
std::string output_of(const std::string& command) {
  std::FILE* pipe = popen((command + " 2>/dev/null").c_str(), "r");
  if (pipe == nullptr) {
    return "";
  }
  std::string output;
  for (int next = std::fgetc(pipe); next != EOF; next = std::fgetc(pipe)) {
    output += static_cast<char>(next);
  }
  return pclose(pipe) == 0 ? output : "";
}

/// One that reads AMD's code, or nothing.
const std::string& disassembler() {
  static const std::string found = []() -> std::string {
    for (const std::string name : {"/opt/rocm/llvm/bin/llvm-objdump", "llvm-objdump-15"}) {
      if (!output_of(name + " --version").empty()) {
        return name;
      }
    }
    return "";
  }();
  return found;
}

class Compilers : public test::RealCompiler {
 protected:
  static bool nvidia() { return GetParam().kind == DriverKind::cuda; }
};

class ExactArithmetic : public Compilers {
 protected:
  void SetUp() override {
    Compilers::SetUp();
    if (!IsSkipped() && !nvidia() && disassembler().empty()) {
      TOPOS_SKIP_FOR_WANT_OF("compilers", "llvm-objdump-15 is not installed");
    }
  }

  static std::string exact(const std::string& kernel) { return listing(kernel, {}); }

  static std::string sloppy(const std::string& kernel) {
    using Options = std::vector<std::string>;
    return listing(kernel, nvidia() ? Options{"--use_fast_math"}
                                    : Options{"-ffast-math", "-ffp-contract=fast",
                                              "-fgpu-flush-denormals-to-zero"});
  }

 private:
  /// A kernel's PTX, or its AMD instructions and descriptor.
  static std::string listing(const std::string& kernel,
                             const std::optional<std::vector<std::string>>& arithmetic) {
    const std::string& architecture = GetParam().architecture;
    const std::string code =
        *driver()
             .compile(kPreamble + kArithmetic, architecture,
                      {.output = Output::inspectable, .arithmetic = arithmetic})
             .code;
    if (nvidia()) {
      const std::string rest = code.substr(code.find(".entry " + kernel + "("));
      return rest.substr(0, rest.find("\n}"));
    }
    const ScratchDirectory directory;
    const std::string file = directory.path / "code";
    std::ofstream(file, std::ios::binary) << code;
    return output_of(disassembler() + " -D --mcpu=" + architecture +
                     " --disassemble-symbols=" + kernel + "," + kernel + ".kd '" + file + "'");
  }
};

TEST_P(ExactArithmetic, AProductIsNotFusedIntoASum) {
  for (const std::string bits : {"32", "64"}) {
    // ptxas may still fuse instructions that name no rounding mode.
    const auto separate =
        AllOf(ContainsRegex("(mul\\.rn\\.|v_mul_)f" + bits),
              ContainsRegex("(add\\.rn\\.|v_add_)f" + bits), Not(ContainsRegex("fma|v_ma[cd]_f")));
    EXPECT_THAT(exact("multiply_add" + bits), separate);
    EXPECT_THAT(sloppy("multiply_add" + bits), AllOf(Not(separate), HasSubstr("fma")));
  }
}

TEST_P(ExactArithmetic, SubnormalsAreKept) {
  const auto flushed = ContainsRegex("\\.ftz|denorm_mode_(32|16_64) [012]");
  EXPECT_THAT(exact("multiply_add32"),
              AllOf(Not(flushed), ContainsRegex("rn\\.f32|denorm_mode_32 3")));
  EXPECT_THAT(sloppy("multiply_add32"), flushed);
}

TEST_P(ExactArithmetic, DivisionIsCorrectlyRounded) {
  const auto rounded = ContainsRegex("div\\.rn\\.f32|v_div_fmas_f32.*v_div_fixup_f32");
  EXPECT_THAT(exact("divide32"), rounded);
  EXPECT_THAT(sloppy("divide32"), AllOf(Not(rounded), ContainsRegex("div\\.approx|v_rcp_f32")));
}

TEST_P(ExactArithmetic, ASquareRootIsCorrectlyRounded) {
  // AMD's instruction is only within 1 ulp, so an estimate must be refined in double precision.
  const auto rounded = ContainsRegex("sqrt\\.rn\\.f32|v_rsq_f64.*v_fma_f64.*v_cvt_f32_f64");
  EXPECT_THAT(exact("root32"), rounded);
  EXPECT_THAT(exact("rough_root32"), AllOf(Not(rounded), ContainsRegex("approx|v_sqrt_f32")));
}

TEST_P(ExactArithmetic, NarrowingToHalfIsAStepOfItsOwn) {
  const auto merged = ContainsRegex("fma\\.rn\\.f16|v_fma_mix(lo|hi)_f16|v_fmac?_f16");
  EXPECT_THAT(exact("narrow16"),
              AllOf(Not(merged), ContainsRegex("cvt\\.rn\\.f16\\.f32|v_cvt_f16_f32")));
  EXPECT_THAT(exact("merged16"), merged);
}

TOPOS_FOR_REAL_COMPILERS(ExactArithmetic);

TEST_P(Compilers, TakeAllOfSimtWithTheRightWarpSize) {
  const std::string warp = std::to_string(GetParam().warp_size);
  EXPECT_TRUE(compiles_without_spills(kPreamble + kSimtKernels +
                                      "static_assert(kWarpSize == " + warp + ");"));
}

TEST_P(Compilers, RefuseLocalMemoryOnlyWhenStrict) {
  const std::string source = kPreamble + R"(
    TOPOS_KERNEL(hoard, 64, 1, Arguments) {
      int table[512];
      for (int i = 0; i < arguments.number; ++i) table[arguments.in[i]] = i;
      arguments.out[thread_index().x] = table[thread_index().x];
    })";
  EXPECT_TRUE(compiles(source));
  EXPECT_THAT(compiles_without_spills(source).message(),
              AllOf(ContainsRegex("[Ll]ocal memory"), ContainsRegex("[ ']hoard[ ']")));
}

TEST_P(Compilers, RefuseSpillsWhenStrict) {
  // The loop keeps more values alive than any card gives a thread registers.
  const std::string source = kPreamble + R"(
    TOPOS_KERNEL(crowd, 1024, 1, Arguments) {
      constexpr int kCount = 272;
      int sums[kCount] = {};
      for (int round = 0; round < arguments.number; ++round) {
        const int value = arguments.in[round + thread_index().x];
        TOPOS_UNROLL
        for (int i = 0; i < kCount; ++i) sums[i] = (sums[i] + i) * value;
      }
      TOPOS_UNROLL
      for (int i = 0; i < kCount; ++i) arguments.out[i * 1024 + thread_index().x] = sums[i];
    })";
  EXPECT_THAT(compiles_without_spills(source).message(), ContainsRegex("spill|[Ll]ocal memory"));
}

TEST_P(Compilers, SayWhatIsWrong) {
  EXPECT_THAT(compiles("int number = no_such_name;").message(), HasSubstr("no_such_name"));
  const std::string unknown = nvidia() ? "sm_11" : "gfx77";
  EXPECT_THAT([&] { driver().compile("", unknown); }, throws_with("compile for " + unknown));
}

TEST_P(Compilers, HaveTheirSparseLibraryBesideThem) {
  if (const std::optional<std::string> reason = driver().why_no_spmm()) {
    ASSERT_THAT(*reason, HasSubstr("cannot load")) << "the library lacks a function";
    TOPOS_SKIP_FOR_WANT_OF("compilers", *reason);
  }
}

// With no card this gets as far as choosing a kernel, by when every function has been found and the
// libraries have taken the descriptors.
TEST_P(Compilers, HaveDenseLibrariesOnlyUnderCuda) {
  constexpr abi::MatrixLayout kRows{Order::row_major, 16, 0};
  for (const auto kind : {abi::DenseKind::gemm, abi::DenseKind::convolution}) {
    const DenseShape shape{kind,
                           Scalar::f16,
                           Scalar::f16,
                           false,
                           {1, 16, 16, 16, kRows, kRows},
                           {1, 8, 8, {9, 3, 1, 2, 1}, {9, 3, 2, 1, 2}}};
    const abi::Table& table = driver().table();
    abi::Dense* dense = nullptr;
    std::size_t bytes = 0;
    const abi::Status status = table.prepare_dense(0, &shape, &dense, &bytes);
    if (status == abi::Status::ok) {
      EXPECT_TRUE(nvidia());
      table.destroy_dense(0, dense);
    } else if (!nvidia()) {
      EXPECT_EQ(status, abi::Status::unsupported);
    } else if (status == abi::Status::unsupported) {
      ASSERT_THAT(table.last_error(), ContainsRegex("cannot load|built without"));
      TOPOS_SKIP_FOR_WANT_OF("cudnn", table.last_error());
    } else {
      EXPECT_TRUE(find_devices(GetParam().kind).devices.empty()) << table.last_error();
      EXPECT_THAT(table.last_error(), Not(ContainsRegex("symbol|describing")));
    }
  }
}

TEST_P(Compilers, TheirRuntimeCountsCardsOrSaysWhyNot) {
  int count = -1;
  const bool counted = driver().table().device_count(&count) == abi::Status::ok;
  // This also holds the quick look at device files to the runtime's own answer.
  EXPECT_EQ(find_devices(GetParam().kind).devices.size(), counted ? count : 0);
  if (!counted) {
    EXPECT_THAT(driver().table().last_error(), HasSubstr("device"));
    EXPECT_THAT(find_devices(GetParam().kind).absence,
                testing::StartsWith(nvidia() ? "cuda: " : "hip: "));
  }
}

TOPOS_FOR_REAL_COMPILERS(Compilers);

}  // namespace
}  // namespace topos::detail::gpu::fixture
