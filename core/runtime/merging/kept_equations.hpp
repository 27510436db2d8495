#pragma once

#include <deque>
#include <functional>
#include <map>

#include "core/runtime/merging/common_work.hpp"

namespace topos::detail {

/// The equations that merging has kept so far. A later loop or branch may yet join one of them.
class KeptEquations {
 public:
  KeptEquations(const PerValue<Form>& forms, std::function<ValueId(ValueId)> number)
      : forms_(forms), number_(std::move(number)), definers_(forms.size()) {}

  /// The reference stays good, but a loop or branch changes when another joins it.
  const Equation& add(Equation equation, std::size_t index);
  /// Gives the values that hold the results of `later`, if it found a partner that was added with
  /// an index of `oldest` or more.
  std::optional<std::vector<ValueId>> join_earlier(Equation later, std::size_t oldest,
                                                   Budget& budget);
  std::vector<Equation> in_order() &&;

 private:
  struct Kept {
    Equation equation;
    std::size_t index = 0;
    /// Its own position, or that of the loop or branch that needs it to run sooner.
    std::size_t turn = 0;
    int members = 1;
  };

  /// That a loop or branch reads a value. Only two with a reading in common can be partners.
  struct Reading {
    std::size_t recomputation = 0, branches = 0;
    std::optional<Trip> trip;
    std::optional<ValueId> control;
    ValueId operand{};
    auto operator<=>(const Reading&) const = default;
  };

  void enter(const Equation& equation, std::size_t position);
  std::vector<Reading> readings_of(const Equation& equation) const;
  /// What must run sooner for `values` to be known at `position`, if it may.
  std::optional<std::vector<std::size_t>> needed_by(std::size_t position,
                                                    std::vector<ValueId> values) const;

  const PerValue<Form>& forms_;
  std::function<ValueId(ValueId)> number_;
  std::deque<Kept> kept_;
  PerValue<std::optional<std::size_t>> definers_;
  std::map<Reading, std::vector<std::size_t>> readers_;
};

}  // namespace topos::detail
