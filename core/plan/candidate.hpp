#pragma once

// Fusion is an offer: matchers find candidates in a program, and each backend elects among them.

#include <string>
#include <string_view>
#include <vector>

#include "core/plan/graph.hpp"
#include "core/plan/plan.hpp"

namespace topos::detail {

/// A closed group of equations that can run as one step: nothing outside reads its interiors.
struct Candidate {
  std::string_view pattern;
  /// The equations that the step replaces, in program order. The last gives its result.
  std::vector<EquationIndex> equations;
  Step step;
};

struct Discovery {
  /// In priority order. They may overlap.
  std::vector<Candidate> candidates;
  /// Why near matches fell short.
  std::vector<std::string> notes;
};

/// The same function, with the same parameters and bits, in which the work that follows a
/// transposed result is done in that result's own layout.
Program choose_layouts(const Program& program);

/// Runs every matcher. The result is the same for every backend and mode.
Discovery discover(const Graph& graph);

/// Keeps each candidate that the repertoire takes and that touches no earlier one.
Discovery elect(const Graph& graph, Discovery discovery, const Repertoire& repertoire);

// The matchers, one file each.
void match_sparse_chains(const Graph& graph, Discovery& discovery);

/// The steps of a program: the elected candidates, and the rest with elementwise work and views
/// fused into their neighbours.
std::vector<Step> fuse(const Graph& graph, std::vector<Candidate> elected);

/// Gives every value that the plan's steps touch a location, and sizes the arena.
void assign_locations(Plan& plan);

/// How plans name a value, such as "v12".
std::string value_name(ValueId value);

}  // namespace topos::detail
