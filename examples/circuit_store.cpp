// Runs many key-value stores of 16 slots as one circuit. A look-up compiles to a gather read, and
// the stores stay on the device between requests.

#include <deque>
#include <map>
#include <random>

#include <topos/topos.hpp>

#include "examples/support/command.hpp"

namespace tp = topos;

namespace {

constexpr int kSlots = 16;
/// A store is its keys, its values, and the slot that the next new key takes.
constexpr int kStoreColumns = 2 * kSlots + 1;
constexpr int kKeys = 24;
constexpr std::int64_t kStores = 200;
constexpr int kRequests = 100;

/// From a store and a request (key, value, whether to put) to the store and the answer (whether
/// the key was there, and its value or 0). An empty slot has the key 0.
tp::LayerProgram store_circuit() {
  constexpr tp::WireRange kValue{.min = -1e6, .max = 1e6};
  tp::Circuit circuit;
  std::vector<tp::Wire> keys(kSlots);
  std::vector<tp::Wire> values(kSlots);
  for (tp::Wire& key : keys) key = circuit.source({.min = 0, .max = kKeys, .grid = 1});
  for (tp::Wire& value : values) value = circuit.source(kValue);
  const tp::Wire oldest = circuit.source({.min = 0, .max = kSlots - 1, .grid = 1});
  const tp::Wire key = circuit.source({.min = 1, .max = kKeys, .grid = 1});
  const tp::Wire value = circuit.source(kValue);
  const tp::Wire puts = circuit.source({.min = 0, .max = 1, .grid = 1});

  std::vector<tp::Wire> hits(kSlots);
  for (int slot = 0; slot < kSlots; ++slot) hits[slot] = circuit.equal(keys[slot], key);
  circuit.declare_one_hot(hits, tp::OneHot::at_most_one);
  const tp::Wire found = circuit.logical_or(hits);
  const tp::Wire old_value = circuit.masked_sum(hits, values);

  const tp::Wire adds = circuit.logical_and({puts, circuit.logical_not(found)});
  const std::vector<tp::Wire> evicted = circuit.one_hot(oldest, kSlots);
  std::vector<tp::Wire> roots(2 * kSlots);
  for (int slot = 0; slot < kSlots; ++slot) {
    const tp::Wire written = circuit.logical_or(
        {circuit.logical_and({puts, hits[slot]}), circuit.logical_and({adds, evicted[slot]})});
    roots[slot] = circuit.select(written, keys[slot], key);
    roots[kSlots + slot] = circuit.select(written, values[slot], value);
  }
  roots.insert(roots.end(), {circuit.divide(oldest + adds, kSlots).remainder, found, old_value});
  return circuit.compile(roots);
}

class PlainStore {
 public:
  std::pair<bool, float> answer(int key, float value, bool puts) {
    const bool found = values_.contains(key);
    const float old_value = found ? values_[key] : 0;
    if (puts) values_[key] = value;
    if (puts && !found) arrivals_.push_back(key);
    if (arrivals_.size() > kSlots) {
      values_.erase(arrivals_.front());
      arrivals_.pop_front();
    }
    return {found, old_value};
  }

 private:
  std::map<int, float> values_;
  std::deque<int> arrivals_;
};

bool serve(const example::Command& command) {
  const tp::LayerProgram layers = store_circuit();
  const auto step = tp::jit([&](const tp::Tensor& stores, const tp::Tensor& requests) {
    const tp::Tensor all = layers(tp::concatenate({stores, requests}, 1));
    return std::pair{tp::slice(all, 1, 0, kStoreColumns),
                     tp::slice(all, 1, kStoreColumns, kStoreColumns + 2)};
  });

  std::mt19937 random(1);
  std::vector<PlainStore> plain(kStores);
  tp::Tensor stores = tp::zeros({kStores, kStoreColumns}).to(command.device);
  std::int64_t hits = 0;
  for (int round = 0; round < kRequests; ++round) {
    std::vector<float> requests;
    std::vector<float> expected;
    for (PlainStore& store : plain) {
      const int key = 1 + static_cast<int>(random() % kKeys);
      const float value = std::uniform_real_distribution<float>(-1000, 1000)(random);
      const bool puts = random() % 2 == 0;
      requests.insert(requests.end(), {static_cast<float>(key), value, puts ? 1.0F : 0.0F});
      const auto [found, old_value] = store.answer(key, value, puts);
      expected.insert(expected.end(), {found ? 1.0F : 0.0F, old_value});
      hits += found ? 1 : 0;
    }
    const auto [next, answers] = step(stores, tp::tensor(requests, {kStores, 3}));
    if (answers.to_vector<float>() != expected) return false;
    stores = next;
  }
  const tp::CircuitStatistics size = layers.statistics();
  std::cout << hits << " of " << kStores * kRequests << " requests found their key, through "
            << size.operations << " operations with " << size.gather_reads << " gather read\n";
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_checked(argc, argv, "circuit_store [--device ID]", false, serve);
}
