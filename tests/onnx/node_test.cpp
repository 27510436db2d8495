// ONNX's own conformance cases: a model of one operator, with inputs and expected outputs.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "io/onnx/operators/table.hpp"
#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/model.hpp"

namespace topos::test::onnx {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolderVariable = "TOPOS_ONNX_NODE_TESTS";

/// Debian's libonnx-testdata, unless that variable names a folder.
fs::path node_tests() {
  const char* const chosen = std::getenv(kFolderVariable);
  return chosen != nullptr ? chosen : "/usr/share/libonnx-testdata/data/node";
}

struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
};

/// ONNX's usual one, unless scripts/check_onnx.py has written down the case's own.
Tolerance tolerance_of(const fs::path& folder) {
  Tolerance tolerance;
  std::ifstream(folder / "tolerance.txt") >> tolerance.relative >> tolerance.absolute;
  return tolerance;
}

struct NodeCase {
  std::string name;
  io::Model model;
  io::NamedTensors inputs;
  io::NamedTensors expected;
  Tolerance tolerance;
};

/// Older releases wrote the bits of bf16 tensors under the dtype uint16.
Tensor load_as(const io::Port& port, const fs::path& file) {
  if (port.dtype != DType::bf16) return io::load_tensor(file);
  const Scratch scratch;
  fs::copy(file, scratch / "t.pb");
  std::string bytes = scratch.read("t.pb");
  bytes += "\x10\x10";  // Sets data_type to bfloat16: the last value of a field stays.
  return io::load_tensor(scratch.write("t.pb", bytes));
}

io::NamedTensors load_all(const std::vector<io::Port>& ports, const fs::path& stem) {
  io::NamedTensors tensors;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    tensors[ports[i].name] = load_as(ports[i], fmt::format("{}_{}.pb", stem.string(), i));
  }
  return tensors;
}

/// Four older cases give CastLike one element where their model declares [3, 4].
void repair_like(const std::vector<io::Port>& ports, io::NamedTensors& inputs) {
  const auto like = std::ranges::find(ports, "like", &io::Port::name);
  if (like == ports.end()) return;
  std::vector<std::int64_t> lengths(like->shape.size());
  std::ranges::transform(like->shape, lengths.begin(),
                         [](const auto& axis) { return std::get<0>(axis); });
  const Shape shape(lengths);
  inputs["like"] = from_bytes(std::vector<std::byte>(shape.elements() * size_of(like->dtype)),
                              like->dtype, shape);
}

struct NodeCases {
  std::vector<NodeCase> accepted;
  /// The messages for cases whose operators are supported.
  std::vector<std::string> refusals;
};

NodeCases load_node_cases() {
  NodeCases cases;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(node_tests()), {})) {
    try {
      const io::Model model = io::load_model(folder / "model.onnx");
      io::NamedTensors inputs = load_all(model.inputs(), folder / "test_data_set_0/input");
      repair_like(model.inputs(), inputs);
      model.output_shapes(inputs);
      cases.accepted.push_back({folder.filename(), model, inputs,
                                load_all(model.outputs(), folder / "test_data_set_0/output"),
                                tolerance_of(folder)});
    } catch (const InputError& error) {
      const std::string message = error.what();
      if (message.find("these operators are not") == std::string::npos) {
        cases.refusals.push_back(message);
      }
    }
  }
  return cases;
}

/// Allows at least one step in bf16, whose expected values were once truncated.
void expect_close(const Tensor& found, const Tensor& expected, Tolerance tolerance) {
  ASSERT_EQ(to_string(found.shape()), to_string(expected.shape()));
  if (!is_floating(expected.dtype())) {
    ASSERT_EQ(compare({found}, {expected}).first_mismatch, "");
    return;
  }
  const double relative =
      std::max(tolerance.relative, expected.dtype() == DType::bf16 ? 0x1p-7 : 0);
  const std::vector<double> got = doubles(found);
  const std::vector<double> wanted = doubles(expected.to("cpu"));
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    ASSERT_TRUE(std::isfinite(wanted[i])) << "element " << i << " is " << got[i];
    ASSERT_NEAR(got[i], wanted[i], tolerance.absolute + relative * std::abs(wanted[i]))
        << "element " << i;
  }
}

#define TOPOS_SKIP_WITHOUT_NODE_TESTS() \
  if (!fs::exists(node_tests()))        \
  TOPOS_SKIP_FOR_WANT_OF("onnx", "needs " + node_tests().string() + ", of libonnx-testdata")

TEST(OnnxNodes, TheManualListsExactlyTheSupportedOperators) {
  const std::multiset<std::string_view> documented{
#include "documented_operators.inc"
  };
  std::multiset<std::string_view> supported;
  for (const io::onnx::Operator& op : io::onnx::all_operators()) supported.insert(op.name);
  EXPECT_THAT(documented, testing::ContainerEq(supported));
}

TEST(OnnxNodes, EachCaseIsRightOnTheReferenceAndTheCpuOrIsRefusedByName) {
  TOPOS_SKIP_WITHOUT_NODE_TESTS();
  const NodeCases cases = load_node_cases();
  for (const NodeCase& each : cases.accepted) {
    SCOPED_TRACE(each.name);
    const io::NamedTensors reference = each.model.to("reference")(each.inputs);
    const io::NamedTensors cpu = each.model.to("cpu")(each.inputs);
    for (const auto& [name, expected] : each.expected) {
      expect_close(reference.at(name), expected, each.tolerance);
      EXPECT_EQ(compare({cpu.at(name)}, {reference.at(name)}).first_mismatch, "");
    }
  }
  for (const std::string& message : cases.refusals) {
    EXPECT_THAT(message, testing::HasSubstr("is not supported"));
  }

  const std::size_t total = cases.accepted.size() + cases.refusals.size();
  std::cout << cases.accepted.size() << " of " << total << " cases were accepted\n";
  EXPECT_GE(cases.accepted.size(), std::max(0.97 * total, 1.0))
      << fmt::to_string(fmt::join(cases.refusals, "\n"));
}

class OnnxNodesOnGpus : public DeviceTest {
 protected:
  /// Compiling every case for an emulator takes over a minute, so unless a folder is named, each
  /// emulator takes a fixed sample of its own.
  std::vector<NodeCase> chosen_cases() const {
    constexpr std::size_t kSampleStep = 6;
    std::vector<NodeCase> all = load_node_cases().accepted;
    if (device().is_gpu() || std::getenv(kFolderVariable) != nullptr) return all;
    std::vector<NodeCase> sample;
    const std::size_t first = device().kind() == DeviceKind::emu32 ? 0 : kSampleStep / 2;
    for (std::size_t i = first; i < all.size(); i += kSampleStep) sample.push_back(all[i]);
    return sample;
  }
};

/// Many cases share a plan, since each plan is one run of a compiler.
TEST_P(OnnxNodesOnGpus, CasesGiveTheReferencesBits) {
  TOPOS_SKIP_WITHOUT_NODE_TESTS();
  constexpr std::size_t kCasesPerPlan = 64;
  const std::vector<NodeCase> cases = chosen_cases();
  ASSERT_FALSE(cases.empty());
  for (std::size_t first = 0; first < cases.size(); first += kCasesPerPlan) {
    const auto batch =
        std::span(cases).subspan(first, std::min(kCasesPerPlan, cases.size() - first));
    SCOPED_TRACE("from " + batch.front().name);
    expect_reference_bits([&] {
      std::map<std::string, io::NamedTensors> results;
      for (const NodeCase& each : batch) results[each.name] = each.model(each.inputs);
      return results;
    });
  }
}

TOPOS_ON_SETUPS(OnnxNodesOnGpus,
                (std::vector<DeviceSetup>{{"emu32", "emu32"}, {"emu64", "emu64"}, {"gpu", "gpu"}}));

}  // namespace
}  // namespace topos::test::onnx
