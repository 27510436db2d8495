#pragma once

// One device's share of a program that lies on several.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/program/program.hpp"
#include "core/transport/transport.hpp"

namespace topos::detail {

/// A device alternates between stages, in which it computes, and rounds, in which it exchanges.
/// Round r follows stage r. Every device has the same number of both.
using StageNumber = std::size_t;

struct DeviceProgram;

/// One message. `position` is among the extra outputs, or the extra arguments.
struct Transfer {
  Member peer;
  std::size_t position;
};

/// A loop or a branch whose bodies exchange, so that the host must step through it.
struct Steered {
  /// Empty for a branch. Its body is the one of all devices.
  std::optional<Scan> scan;
  std::vector<DeviceProgram> bodies;
  /// Those that run it. The first decides for all which branch is taken, or when the loop ends.
  std::vector<Member> members;
  /// Positions among the extra outputs, and among the extra arguments.
  std::vector<std::size_t> operands, results;
};

struct Round {
  /// What is exchanged, for people to read. It is the same on every device.
  std::vector<std::string> collectives;
  std::vector<Transfer> sends, receives;
  /// These run after the exchange, in turn.
  std::vector<Steered> steered;
};

/// An ordinary program, which gives what it sends as extra outputs and takes what it receives as
/// extra arguments. Before those it has one of each for each of the whole program's. Where the
/// device holds nothing of the value, that one means nothing.
struct DeviceProgram {
  ClosedProgram closed;
  std::size_t arguments, results;
  std::vector<Round> rounds;
};

/// Equations of these families run in the stage that first needs them. Any other keeps its place in
/// the program's order, so that no value lives longer than it would on one device.
constexpr bool floats_between_stages(Family family) {
  return family == Family::elementwise || family == Family::view || family == Family::iota ||
         family == Family::gather || family == Family::pad || family == Family::concatenate;
}

/// Every device that a value of the program lies on, in the order of their first appearance.
std::vector<DeviceId> devices_of(const Program& program);

/// The share of `members[self]` in a lowered program. The uncommitted results are given by the
/// first of this process's members.
DeviceProgram partition(const ClosedProgram& closed, std::span<const DeviceId> members,
                        Member self);

/// What `device` holds of a tensor: all of an uncommitted one, or an empty handle.
Tensor part_on(const Tensor& tensor, DeviceId device);

}  // namespace topos::detail
