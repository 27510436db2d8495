#pragma once

// The files of --input: which input each is for, and its tensor in the form that the model takes.

#include <map>
#include <optional>
#include <string>

#include "cli/arguments.hpp"
#include "io/formats/binary.hpp"
#include "topos/model.hpp"

namespace topos::cli {

/// Throws InputError for standard input under mpirun, which only one rank would get.
io::Source source_for_all_ranks(const std::string& path, std::optional<io::Format> format);

/// A file of tensors for a model's ports. It is opened once, since it may be a pipe.
struct PortFile {
  io::Source source;
  io::TensorReaders readers;

  /// The tensor of the port's name, or else the only one.
  Tensor load(const io::Port& port) const;
};

struct LoadedInputs {
  io::NamedTensors tensors;
  /// The path that each came from.
  std::map<std::string, std::string> files;
};

/// Throws InputError unless the files give each of the model's inputs once, and fit them.
LoadedInputs load_inputs(const io::Model& model, const Arguments& arguments);

}  // namespace topos::cli
