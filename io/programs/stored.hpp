#pragma once

// Patterns, circuits and networks as a file holds them. Each `restored` throws InputError unless
// what it is given is sound.

#include "core/circuit/compiled.hpp"
#include "io/models/definition.hpp"
#include "io/programs/schema.hpp"

namespace topos::io {

StoredPattern stored(const detail::Pattern& pattern);
detail::PatternRef restored(const StoredPattern& pattern);

StoredCircuit stored(const detail::circuit::CompiledCircuit& circuit);
detail::circuit::CompiledCircuit::Ref restored(const StoredCircuit& circuit);

StoredNetwork stored(const NetworkSource& source);
NetworkSource restored(const StoredNetwork& network);

}  // namespace topos::io
