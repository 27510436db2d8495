#pragma once

// All of topos.hpp, with files and models. Link with topos::io.

#include "topos/files.hpp"
#include "topos/model.hpp"
#include "topos/topos.hpp"
