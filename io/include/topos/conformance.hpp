#pragma once

// All of io.hpp, with random programs. Link with topos::io.

#include "topos/counterexamples.hpp"
#include "topos/io.hpp"
