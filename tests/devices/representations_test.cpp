// Generates the table in docs/representations.md. The compiler says which operations a type has,
// and each device is then given them.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/tensor/state.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {
namespace representation_table {

constexpr std::string_view kManual =
#include "documented_representations.inc"
    ;

using Tensors = std::vector<Tensor>;

constexpr std::array kOperations{"`jit`",           "`+`",    "`sum`", "`transpose`", "`matmul`",
                                 "sparse `matmul`", "`grad`", "split", "DLPack"};
/// Those that a plan can hold come first.
constexpr std::size_t kTraced = 7;

template <class Tree>
Tensors dense_leaves(const Tree& tree) {
  Tensors leaves = detail::flatten(tree).tensors;
  std::erase_if(leaves, [](const Tensor& leaf) { return detail::form_of(leaf).is_pattern(); });
  return leaves;
}

Tensor whole_numbers() {
  return tensor<int>({3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3}, {4, 4});
}
Tensor reals() { return cast(whole_numbers().to("cpu"), DType::f32); }
template <class T>
SparseTensor band() {
  return csr<T>({0, 2, 3, 4, 6}, {0, 1, 1, 2, 2, 3}, {1, 2, 3, 4, 5, 6}, {4, 4});
}

/// The dense and the sparse factor that go with a value.
template <class Value>
auto factors_for(const Value& x) {
  if constexpr (std::same_as<Value, PadicTensor>) {
    return std::pair{x, padic(band<int>(), x.ring())};
  } else {
    return std::pair{ones({4, 4}), band<float>()};
  }
}

/// The results of one of the first operations, unless the type has no such operation.
template <class Value>
std::optional<Tensors> traced(std::size_t operation, const Value& x) {
  if (operation == 0) return dense_leaves(x);
  if constexpr (requires { x + x; }) {
    if (operation == 1) return dense_leaves(x + x);
  }
  if constexpr (requires { sum(x); }) {
    if (operation == 2) return dense_leaves(sum(x));
  }
  if constexpr (requires { transpose(x); }) {
    if (operation == 3) return dense_leaves(transpose(x));
  }
  if constexpr (requires { matmul(x, factors_for(x).first); }) {
    if (operation == 4) return dense_leaves(matmul(x, factors_for(x).first));
  }
  if constexpr (requires { matmul(factors_for(x).second, x); }) {
    if (operation == 5) return dense_leaves(matmul(factors_for(x).second, x));
  }
  if (operation != 6) return std::nullopt;
  const auto squares = [](const Value& v) { return sum(dense_leaves(v)[0] * dense_leaves(v)[0]); };
  return dense_leaves(grad(squares)(x));
}

/// Their bits, or for symbolic results their forms.
std::string identity_of(const Tensors& results) {
  if (results.front().representation().layout() != Layout::symbolic) return digest(results);
  return testing::PrintToString(results);
}

using Outcomes = std::array<std::optional<std::string>, kOperations.size()>;

/// What each operation gives on `device`, or nothing if it is refused.
template <class Value>
Outcomes outcomes_on(DeviceId device, const Value& value) {
  const Value x = value.to(device);
  Outcomes outcomes;
  const auto unless_refused = [](const auto& attempt) {
    try {
      attempt();
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the outcome stays empty.
    }
  };
  std::vector<std::size_t> taken;
  for (std::size_t operation = 0; operation < kTraced; ++operation) {
    unless_refused([&] {
      jit([&](const Value& v) {
        if (traced(operation, v)) taken.push_back(operation);
      }).program(x);
    });
  }
  // One plan, since each costs a compilation.
  const std::vector<Tensors> results = jit([&](const Value& v) {
    std::vector<Tensors> all;
    all.reserve(taken.size());
    for (const std::size_t operation : taken) all.push_back(*traced(operation, v));
    return all;
  })(x);
  for (std::size_t i = 0; i < taken.size(); ++i) outcomes[taken[i]] = identity_of(results[i]);
  unless_refused([&] {
    outcomes[kTraced] = identity_of(dense_leaves(value.to(Placement::split({device, "cpu:1"}, 0))));
  });
  if constexpr (requires { to_dlpack(x); })
    unless_refused([&] { outcomes[kTraced + 1] = digest({from_dlpack(to_dlpack(x))}); });
  return outcomes;
}

template <class Value>
std::string row(std::string_view name, const Value& value) {
  std::string id = value.to("cpu").representation().id();
  if (id.ends_with(":cpu")) id.replace(id.size() - 3, 3, "DEVICE");
  EXPECT_THAT(std::string(kManual), testing::HasSubstr('`' + id + '`'));

  const Outcomes expected = outcomes_on("reference", value);
  const Outcomes cpu = outcomes_on("cpu", value);
  const Outcomes gpu = outcomes_on(DeviceId("auto").is_gpu() ? "auto" : "emu32", value);
  std::string text = fmt::format("| {} |", name);
  for (std::size_t i = 0; i < kOperations.size(); ++i) {
    std::vector<std::string_view> takers;
    for (const auto& [device, outcomes] :
         {std::pair{"reference", &expected}, {"CPU", &cpu}, {"GPU", &gpu}}) {
      if (!(*outcomes)[i]) continue;
      takers.emplace_back(device);
      EXPECT_EQ((*outcomes)[i], expected[i]) << name << ", " << kOperations[i] << ", " << device;
    }
    const std::string listed = fmt::to_string(fmt::join(takers, ", "));
    text += fmt::format(" {} |", takers.size() == 3 ? "all" : takers.empty() ? "none" : listed);
  }
  return text + '\n';
}

TEST(Representations, TheManualSaysWhichDevicesTakeEachOperation) {
  try {
    device_info("emu32");
  } catch (const DeviceError& absent) {
    TOPOS_SKIP_FOR_WANT_OF("compilers", absent.what());
  }
  const Tensor integers = whole_numbers().to("cpu");
  std::string table = fmt::format("| | {} |\n|---|", fmt::join(kOperations, " | "));
  for (std::size_t i = 0; i < kOperations.size(); ++i) table += "---|";
  table += '\n';
  table += row("Contiguous", reals());
  table += row("Strided", transpose(reals()));
  table += row("Blocked", blocked(reals(), {2, 2}));
  table += row("Symbolic", symbolic({4, 4}));
  table += row("CSR", band<float>().to("cpu"));
  table += row("Block CSR", to_block_csr(band<float>().to("cpu"), {2, 2}));
  table += row("p-adic, one word", padic(integers, {5, 3}));
  table += row("p-adic, limb array", padic(integers, {5, 30}));
  table += row("p-adic, ball", ball(padic(integers, {5, 3}), 2));
  table += row("Section", restrict(reals(), Cover::tiles({4, 4}, {3, 3}, {2, 2})));
  EXPECT_NE(kManual.find("\n\n" + table + '\n'), std::string_view::npos)
      << "docs/representations.md should have this table:\n\n"
      << table;
}

}  // namespace representation_table
}  // namespace
}  // namespace topos::test
