#include "backends/gpu/driver/driver.hpp"

#include <array>
#include <mutex>

#include "backends/gpu/driver/kernel_cache.hpp"
#include "backends/gpu/driver/kernel_files.hpp"
#include "backends/gpu/driver/loader.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"
#include "topos/kernel_cache.hpp"

namespace topos::detail::gpu {
namespace {

/// One value for each kind of driver, made on first success. Destructors of statics may need it,
/// so it is never destroyed.
template <class Value>
class PerKind {
 public:
  template <class Make>
  const Value& get(DriverKind kind, Make make) {
    Slot& slot = slots_.at(static_cast<std::size_t>(kind));
    const std::lock_guard lock(slot.mutex);
    if (slot.value == nullptr) {
      slot.value = new Value(make());
    }
    return *slot.value;
  }

 private:
  struct Slot {
    std::mutex mutex;
    const Value* value = nullptr;
  };
  std::array<Slot, static_cast<std::size_t>(DriverKind::emulator) + 1> slots_;
};

abi::Sink sink_into(std::string& text) {
  return {&text, [](void* context, const char* data, std::size_t size) {
            static_cast<std::string*>(context)->append(data, size);
          }};
}

const std::string& kernel_files_key() {
  static const std::string* const key = [] {
    std::vector<std::string_view> parts;
    for (const abi::SourceFile& file : kernel_files()) {
      parts.insert(parts.end(), {file.name, file.text});
    }
    return new std::string(cache_key(parts));
  }();
  return *key;
}

std::string compilation_key(const abi::Compilation& compilation, std::string_view compiler) {
  std::vector<std::string_view> parts{compilation.source,
                                      compilation.architecture,
                                      kernel_files_key(),
                                      compiler,
                                      compilation.strict ? "strict" : "lenient",
                                      compilation.output == Output::code ? "code" : "inspectable"};
  for (const char* const* option = compilation.arithmetic_options; *option != nullptr; ++option) {
    parts.emplace_back(*option);
  }
  return cache_key(parts);
}

Device describe(const Driver& driver, int index) {
  const bool emulated = driver.kind() == DriverKind::emulator;
  abi::Properties properties{};
  driver.check(driver.table().properties(index, &properties), to_string(driver.kind()));
  return {.driver = &driver,
          .index = index,
          .id = emulated ? fmt::format("emu{}", properties.limits.warp_size)
                         : fmt::format("{}:{}", to_string(driver.kind()), index),
          .name = properties.name,
          .architecture = properties.architecture,
          .driver_version = properties.driver_version,
          .runtime_version = properties.runtime_version,
          .limits = properties.limits,
          .captures_graphs = properties.captures_graphs,
          .fork_depth = fork_generation()};
}

DeviceList look_for_devices(DriverKind kind) {
  if (const std::optional<std::string> reason = why_no_card(kind)) {
    return {.absence = *reason};
  }
  try {
    const Driver& driver = Driver::load(kind);
    int count = 0;
    driver.check(driver.table().device_count(&count), to_string(kind));
    DeviceList list{.has_card = true};
    for (int index = 0; index < count; ++index) {
      list.devices.push_back(describe(driver, index));
    }
    return list;
  } catch (const Unsupported& none) {
    return {.absence = none.what()};
  } catch (const DeviceError& error) {
    return {.absence = error.what(), .has_card = has_own_device_file(kind)};
  }
}

}  // namespace

std::string to_string(DriverKind kind) {
  constexpr std::array kNames{"cuda", "hip", "emulator"};
  return kNames.at(static_cast<std::size_t>(kind));
}

const Driver& Driver::load(DriverKind kind) {
  static PerKind<Driver> drivers;
  return drivers.get(kind, [&] { return Driver(kind, load_plugin(kind, plugin_directories())); });
}

std::string Driver::compiler_version() const {
  std::string version;
  check(table_->compiler_version(sink_into(version)), to_string(kind_));
  return version;
}

Compiled Driver::compile(const std::string& source, const std::string& architecture,
                         const CompileOptions& options) const {
  std::vector<const char*> arithmetic;
  if (options.arithmetic) {
    for (const std::string& option : *options.arithmetic) {
      arithmetic.push_back(option.c_str());
    }
    arithmetic.push_back(nullptr);
  }
  const abi::Compilation compilation{
      .source = source.c_str(),
      .architecture = architecture.c_str(),
      .headers = kernel_files().data(),
      .header_count = kernel_files().size(),
      .arithmetic_options = options.arithmetic ? arithmetic.data() : table_->exact_options,
      .strict = options.strict,
      .output = options.output};

  const std::string subject = "compile for " + architecture;
  std::string compiler;
  check(table_->compiler_identity(sink_into(compiler)), subject);
  return shared_kernel_cache()->get(compilation_key(compilation, compiler), [&] {
    if (const KernelCacheOptions cache = kernel_cache(); cache.cached_only) {
      fail<NotCached>(
          "{}: only cached code may run, and the kernel cache{} has none for this plan; compile it "
          "with the same shapes and layouts, this build of the library and {}",
          subject, cache.directory ? " in " + cache.directory->string() : "", compiler_version());
    }
    std::string code;
    check(table_->compile(&compilation, sink_into(code)), subject);
    return code;
  });
}

std::optional<std::string> Driver::why_no_code_for(const std::string& architecture) const {
  if (table_->check_architecture(architecture.c_str()) == abi::Status::ok) {
    return std::nullopt;
  }
  return table_->last_error();
}

std::optional<std::string> Driver::why_no_spmm() const {
  if (table_->load_spmm() == abi::Status::ok) {
    return std::nullopt;
  }
  return table_->last_error();
}

void Driver::check(abi::Status status, std::string_view subject) const {
  if (status == abi::Status::out_of_memory) {
    fail<OutOfMemory>("{}: {}", subject, table_->last_error());
  }
  if (status == abi::Status::unsupported) {
    fail<Unsupported>("{}: {}", subject, table_->last_error());
  }
  if (status != abi::Status::ok) {
    fail<DeviceError>("{}: {}", subject, table_->last_error());
  }
}

bool Device::is_inherited() const { return fork_depth != fork_generation(); }

void Device::refuse_if_inherited() const {
  if (!is_inherited()) return;
  fail<DeviceError>(
      "{}: this process is a child of fork, and cannot use a driver that its parent had started; "
      "call fork before any GPU is listed or used, or start the child with exec",
      id);
}

void Device::synchronize() const {
  refuse_if_inherited();
  check(driver->table().synchronize(index));
}

std::size_t Device::sort_scratch_bytes(std::int64_t count, std::int32_t key_count) const {
  refuse_if_inherited();
  std::size_t bytes = 0;
  check(driver->table().sort_scratch_bytes(index, count, key_count, &bytes));
  return bytes;
}

const DeviceList& find_devices(DriverKind kind) {
  static PerKind<DeviceList> lists;
  return lists.get(kind, [&] { return look_for_devices(kind); });
}

}  // namespace topos::detail::gpu
