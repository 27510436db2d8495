#pragma once

// The verifier. It ignores placements, which say where a value lies and not what it is.

#include "core/program/program.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// The forms of an equation's results. Throws InputError unless its attributes and operands are
/// those that the primitive takes, and pass its check. Its bodies must have been verified.
TOPOS_API std::vector<Form> verified_forms(const Application& at);

/// Throws InputError, naming the equation, unless each value is defined once and before it is read,
/// and each equation is well formed and has the results that its primitive gives, at any depth.
void verify(const Program& program);

/// Whether the environment has TOPOS_VERIFY=1, or a `Verifying` lives.
bool is_verifying();

/// If verification is on, throws std::logic_error if `pass` has made a malformed program.
void verify_after(std::string_view pass, const Program& program);

/// Shares the program that `pass` has made, once it has been through `verify_after`.
TOPOS_API ProgramRef made_by(std::string_view pass, Program program);

/// Turns verification on, for every thread, while it lives.
class TOPOS_API Verifying {
 public:
  Verifying();
  ~Verifying();
  Verifying(const Verifying&) = delete;
  Verifying& operator=(const Verifying&) = delete;
};

}  // namespace topos::detail
