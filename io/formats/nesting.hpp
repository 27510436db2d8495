#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "io/formats/limits.hpp"

namespace topos::io {

struct JsonExtent {
  /// Of its lists and objects.
  std::ptrdiff_t depth = 0;
  /// Those inside them. An empty one counts as having one.
  std::ptrdiff_t values = 0;
};

/// A parser would build all of a text, at many times its size, before it could be refused.
inline JsonExtent extent_of_json(std::string_view text) {
  JsonExtent extent;
  std::ptrdiff_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == '[' || letter == '{') {
      extent.depth = std::max(extent.depth, ++depth);
      ++extent.values;
    } else if (letter == ',') {
      ++extent.values;
    }
  }
  return extent;
}

/// `what` names the text, as in "the header".
inline void check_json_extent(std::string_view file, std::string_view what, std::string_view text) {
  const JsonExtent extent = extent_of_json(text);
  if (extent.depth > kDeepestHeader) {
    detail::fail("{}: {}'s lists and objects nest deeper than the limit of {}", file, what,
                 kDeepestHeader);
  }
  if (extent.values > kMostHeaderValues)
    detail::fail("{}: {} has more values than the limit of {}", file, what, kMostHeaderValues);
}

}  // namespace topos::io
