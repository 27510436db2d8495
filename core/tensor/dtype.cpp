#include "topos/dtype.hpp"

#include <array>

#include "core/tensor/dispatch.hpp"

namespace topos {

std::string to_string(DType dtype) {
  constexpr std::array kNames{"bool", "i8",  "u8",   "i32", "u32", "i64",
                              "u64",  "f16", "bf16", "f32", "f64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::size_t size_of(DType dtype) {
  return detail::dispatch(dtype, []<class T>(T) { return sizeof(T); });
}

}  // namespace topos
