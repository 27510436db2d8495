#pragma once

// The named maps and the collects that are open on this thread.

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/program/constructs.hpp"
#include "core/tensor/form.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

/// Takes the operands of an addition or an emission that has run.
using Receiver = std::function<void(const Recipient& to, std::span<const Tensor> operands)>;

/// Open while it lives. It hides any outer scope of the same name.
class OpenScope {
 public:
  /// The form is a total's, or that of a map's batch indices. A scope inside a trace receives
  /// nothing: it finds its equations in the program.
  OpenScope(ScopeId id, Form form, Receiver receiver = nullptr);
  ~OpenScope();
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
};

/// The form of the innermost scope of this name, if one is open.
std::optional<Form> find_scope(ScopeId id);

/// Hands the operands to the innermost scope that is named, if one is open.
void deliver(const Recipient& to, std::span<const Tensor> operands);

/// Questions to `find_scope`, with their answers.
using ScopeReads = std::vector<std::pair<ScopeId, std::optional<Form>>>;

/// Notes what is asked, while it lives, about scopes outside it. A trace holds for those answers.
class ScopeLog {
 public:
  ScopeLog();
  ~ScopeLog();
  ScopeLog(const ScopeLog&) = delete;
  ScopeLog& operator=(const ScopeLog&) = delete;

  ScopeReads reads() const;

 private:
  std::size_t depth_;
};

/// Asks each question again.
bool still_hold(const ScopeReads& reads);

}  // namespace topos::detail
