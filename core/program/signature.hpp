#pragma once

#include <optional>
#include <ranges>
#include <string_view>
#include <type_traits>

#include <fmt/format.h>

#include "core/program/program.hpp"

namespace topos::detail {

/// All that decides what an operation records: its name, the forms and layouts of its operands, and
/// its settings. An eager call that has been seen before is then not traced again.
class CallSignature {
 public:
  /// Each part is a tensor, a number, an enumerator, a program, or a list or an optional of those.
  /// The tensors must outlive it.
  template <class... Parts>
  CallSignature(std::string_view name, const Parts&... parts) {
    add_all(name, parts...);
  }

  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }
  /// Null unless one was among its parts.
  const ProgramRef& program() const { return program_; }
  /// For each tensor, the one that holds its memory.
  std::span<const Tensor* const> operands() const { return {operands_.data(), operands_.size()}; }
  /// False if a tensor is symbolic or traced, or there are too many, so that `bytes` does not say
  /// all.
  bool is_complete() const { return is_complete_; }

 private:
  void add_all(const auto&... parts) { (add(parts), ...); }
  void add(const Tensor& tensor);
  void add(const ProgramRef& program) { program_ = program; }
  void add(std::string_view text) {
    add(text.size());
    bytes_.append(text);
  }
  template <class Plain>
    requires std::is_arithmetic_v<Plain> || std::is_enum_v<Plain> ||
             (std::has_unique_object_representations_v<Plain> && std::is_aggregate_v<Plain>)
  void add(const Plain& value) {
    bytes_.append(std::string_view(reinterpret_cast<const char*>(&value), sizeof(value)));
  }
  template <class Part>
  void add(const std::optional<Part>& part) {
    add(part.has_value());
    if (part) add(*part);
  }
  template <std::ranges::range List>
  void add(const List& list) {
    add(std::ranges::distance(list));
    for (const auto& part : list) add(part);
  }

  fmt::basic_memory_buffer<char, 256> bytes_;
  fmt::basic_memory_buffer<const Tensor*, 8> operands_;
  ProgramRef program_;
  bool is_complete_ = true;
};

}  // namespace topos::detail
