// TOPOS_EMULATOR_FAULT is KIND:N to fail the N-th call of a kind, or KIND:N+ to fail the later ones
// too. Calls count from 1, and anew whenever one finds that the variable has changed. A call that
// fails does nothing else.

#include "backends/emulator/injection.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "backends/gpu/driver/plugin.hpp"
#include "core/tensor/parse.hpp"

namespace topos::plugin {
namespace {

enum class CallKind : std::uint8_t { allocate, compile, copy, launch, event, capture, link, any };
constexpr std::array<std::string_view, 8> kCallKinds{"allocate", "compile", "copy", "launch",
                                                     "event",    "capture", "link", "any"};

struct Injection {
  explicit Injection(std::string_view given) : text(given), persists(given.ends_with('+')) {
    if (persists) given.remove_suffix(1);
    const std::size_t colon = std::min(given.find(':'), given.size());
    const auto* const name = std::ranges::find(kCallKinds, given.substr(0, colon));
    first =
        detail::parse<std::uint64_t>(given.substr(std::min(colon + 1, given.size()))).value_or(0);
    if (name == kCallKinds.end() || first == 0) {
      fail(
          "TOPOS_EMULATOR_FAULT is '{}', expected KIND:N or KIND:N+, with N from 1 and one "
          "of the kinds {}",
          text, fmt::join(kCallKinds, ", "));
    }
    kind = static_cast<CallKind>(name - kCallKinds.begin());
  }

  std::string text;
  bool persists;
  CallKind kind = CallKind::any;
  std::uint64_t first = 0, calls = 0;
};

/// Throws if this call is to fail.
void count_call(CallKind kind) {
  // Never destroyed: destructors of statics may still call the driver.
  static auto& current = *new std::optional<Injection>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const char* const text = std::getenv("TOPOS_EMULATOR_FAULT");
  if (text == nullptr || *text == '\0') return current.reset();
  if (!current || current->text != text) current.emplace(text);
  if (current->kind != kind && current->kind != CallKind::any) return;
  const std::uint64_t call = ++current->calls;
  if (call < current->first || (call > current->first && !current->persists)) return;
  const std::string message =
      fmt::format("injected fault: {} (TOPOS_EMULATOR_FAULT={})",
                  kCallKinds.at(static_cast<std::size_t>(kind)), current->text);
  if (kind == CallKind::allocate) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

template <CallKind kKind, auto kEntry>
struct Fallible;

template <CallKind kKind, class Table, class... Args, abi::Status (*Table::*kEntry)(Args...)>
struct Fallible<kKind, kEntry> {
  static inline abi::Status (*original)(Args...) = nullptr;

  static abi::Status call(Args... args) {
    const abi::Status status = kReporting<count_call>(kKind);
    return status == abi::Status::ok ? original(args...) : status;
  }
};

template <CallKind kKind, auto... kEntries>
void make_fallible(auto& table) {
  ((Fallible<kKind, kEntries>::original =
        std::exchange(table.*kEntries, &Fallible<kKind, kEntries>::call)),
   ...);
}

}  // namespace

abi::Table with_injected_faults(const abi::Table& table) {
  using abi::Table;
  Table made = table;
  make_fallible<CallKind::allocate, &Table::allocate, &Table::create_stream, &Table::create_event,
                &Table::prepare_spmm, &Table::prepare_dense>(made);
  make_fallible<CallKind::compile, &Table::compile, &Table::load_module, &Table::find_kernel>(made);
  make_fallible<CallKind::copy, &Table::copy, &Table::fill>(made);
  make_fallible<CallKind::launch, &Table::launch, &Table::begin_capture, &Table::replay,
                &Table::run_spmm, &Table::run_dense, &Table::sort_by_key>(made);
  make_fallible<CallKind::event, &Table::record_event, &Table::order_after_event>(made);
  return made;
}

abi::Links with_injected_faults(const abi::Links& table) {
  abi::Links made = table;
  make_fallible<CallKind::link, &abi::Links::make_ticket, &abi::Links::open>(made);
  return made;
}

bool is_capture_to_be_spoiled() {
  return kReporting<count_call>(CallKind::capture) != abi::Status::ok;
}

}  // namespace topos::plugin
