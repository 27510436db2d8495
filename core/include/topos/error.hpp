#pragma once

#include <stdexcept>

#include "topos/api.hpp"

namespace topos {

/// The base of every exception that the library throws. A message starts with the operation or
/// the file, then gives the value found and the one expected.
class TOPOS_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's arguments, data or files are wrong.
class TOPOS_API InputError : public Error {
 public:
  using Error::Error;
};

/// A device is absent, out of memory or faulty, or the operating system refused a request.
class TOPOS_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A program found a fault in its values while it ran, such as a `require` that does not hold.
class TOPOS_API RequireError : public Error {
 public:
  using Error::Error;
};

}  // namespace topos
