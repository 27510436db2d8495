// Every scalar function.

#pragma once

#include "kernels/math/arithmetic.hpp"
#include "kernels/math/cast.hpp"
#include "kernels/math/exponential.hpp"
#include "kernels/math/logarithm.hpp"
#include "kernels/math/logic.hpp"
#include "kernels/math/power.hpp"
#include "kernels/math/sigmoidal.hpp"
#include "kernels/math/strong_zeros.hpp"
#include "kernels/math/threefry.hpp"
#include "kernels/math/trigonometric.hpp"
#include "kernels/math/types.hpp"
