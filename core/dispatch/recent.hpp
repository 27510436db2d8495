#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/program/structure.hpp"
#include "core/tensor/hash.hpp"
#include "core/tensor/locks.hpp"
#include "topos/numerics.hpp"

namespace topos::detail {

/// What a plan is cached by. It owns nothing.
struct PlanKey {
  /// `structure` may be null.
  PlanKey(std::string_view signature, const Program* structure)
      : bytes(signature),
        program(structure),
        numerics(current_numerics()),
        hash(hash_of(bytes) ^ (program != nullptr ? hash_of_structure(*program) : 0)) {}

  bool operator==(const PlanKey& other) const {
    if (hash != other.hash || numerics != other.numerics || bytes != other.bytes) return false;
    if (program == nullptr || other.program == nullptr) return program == other.program;
    return same_structure(*program, *other.program);
  }

  std::string_view bytes;
  const Program* program;
  Numerics numerics;
  std::uint64_t hash;
};

/// The most recently used values. It is safe across threads.
template <class Value>
class Recent {
 public:
  std::shared_ptr<const Value> find(const PlanKey& key) {
    const Lock lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// `program` is the key's.
  void add(const PlanKey& key, ProgramRef program, std::shared_ptr<const Value> value) {
    const Lock lock(mutex_);
    if (by_key_.contains(key)) return;
    Entry& entry =
        entries_.emplace_front(key, std::string(key.bytes), std::move(program), std::move(value));
    entry.key.bytes = entry.bytes;
    by_key_.emplace(entry.key, entries_.begin());
    if (entries_.size() > kMostEntries) {
      by_key_.erase(entries_.back().key);
      entries_.pop_back();
    }
  }

 private:
  static constexpr std::size_t kMostEntries = 1024;

  struct Entry {
    PlanKey key;
    /// What the key points to.
    std::string bytes;
    ProgramRef program;
    std::shared_ptr<const Value> value;
  };
  struct Hash {
    std::size_t operator()(const PlanKey& key) const { return key.hash; }
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_map<PlanKey, typename std::list<Entry>::iterator, Hash> by_key_;
};

}  // namespace topos::detail
