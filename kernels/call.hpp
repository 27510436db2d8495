// The kernels that prepare a call. They take addresses, and run before the call's graph.

#pragma once

#include "kernels/common.hpp"

namespace topos::kernels {

/// The words travel in the launch itself, so the host keeps no memory for them and never waits.
TOPOS_FN void write_table(const TableWrite& write) {
  if (thread_in_block() == 0) {
    TOPOS_UNROLL
    for (int word = 0; word < TableWrite::kWords; ++word) {
      if (word < write.count) {
        write.to[word] = write.words[word];
      }
    }
  }
}

/// One thread passes an argument's fault on to a call that has none yet.
TOPOS_FN void inherit_fault(const FaultInheritance& words) {
  if (words.to->word == kNoFault && words.from->word != kNoFault) {
    *words.to = {words.from->word & ~kOwnFault, words.from->index};
  }
}

/// A binary search a thread. It runs once for each pattern that reaches the device.
TOPOS_FN void search_lines(const LineSearch& search) {
  for (i64 item = thread_in_grid(); item < search.count; item += grid_threads()) {
    const i64 entry = search.entries != nullptr ? search.entries[item] : item * search.spacing;
    // Its line is the number of lines that end at or before it, and at most the last.
    const i64 line = count_below(search.offsets + 1, search.lines - 1, entry, true);
    search.found[item] = static_cast<i32>(line);
  }
}

}  // namespace topos::kernels
