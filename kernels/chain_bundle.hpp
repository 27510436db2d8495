// The inner loop of both chain kernels: one bundle times `kPacks` packs of records.
//
// A step loads one index and one weight a member, gathers each pack once, and does a multiply-add
// for every member and record. Each sum takes its entries in stored order, starts afresh at each
// chunk and adds the chunks in turn, as the reference does.

#pragma once

#include "kernels/chain_format.hpp"
#include "kernels/expression.hpp"

namespace topos::kernels {

/// The records of one neuron that move in one access.
template <class Config>
using Records = Pack<typename Config::T, kPackOf<typename Config::T>>;

/// Where a layer's activation finds what it loads.
struct LayerParameters {
  const char* first;
  i64 stride;

  TOPOS_FN LayerParameters(const char* packed, const PackedLayer& layer)
      : first(packed + layer.parameters), stride(layer.parameter_stride) {}

  TOPOS_FN const void* source(int load) const { return first + load * stride; }
};

template <class Activation, class T, int N>
TOPOS_FN Pack<T, N> activate(const Activation& activation, u32 neuron, Pack<T, N> values) {
  TOPOS_UNROLL
  for (int element = 0; element < N; ++element) {
    values[element] = value_at(activation, neuron, values[element]);
  }
  return values;
}

/// With `kSharers` threads on one bundle, each takes every `kSharers`th pack.
template <class Config, int kMembers, int kSharers = 1>
class BundleProduct {
  using T = typename Config::T;
  using Input = typename Config::Input;
  static constexpr int kPacks = Config::kPacks / kSharers;
  /// The next quad is loaded during this one's work, unless its weights would crowd the registers.
  static constexpr bool kReadsAhead = kMembers == 1 || sizeof(T) == sizeof(f32);
  using Sums = Records<Config>[kMembers][kPacks];

  /// `N` entries of the bundle.
  template <int N>
  struct Entries {
    Pack<Input, N> inputs;
    Pack<T, N> weights[kMembers];
  };

 public:
  TOPOS_FN BundleProduct(const char* packed, const BundleList& list, int index)
      : bundle_(reinterpret_cast<const Bundle*>(packed + list.bundles)[index]),
        members_(reinterpret_cast<const i32*>(packed + list.members) + i64{index} * kMembers),
        inputs_(reinterpret_cast<const Input*>(packed + list.inputs)),
        weights_(reinterpret_cast<const T*>(packed + list.weights)),
        quads_(list.quads) {}

  /// `place.input(neuron, pack)` and `place.output(neuron, pack)` are the addresses of packs, and
  /// `place.finish(neuron, sums)` is what to write for complete sums.
  template <class Place>
  TOPOS_FN void run(const Place& place) const {
    u32 step = 0;
    Entries<kQuad> next = kReadsAhead ? read<kQuad>(0) : Entries<kQuad>{};
    do {
      const bool is_first = step == 0;
      const u32 stop = lesser<u32>(step + Config::kChunk, bundle_.length);
      Sums sums = {};
      TOPOS_UNROLL_BY(1)
      for (; step + kQuad <= stop; step += kQuad) {
        const Entries<kQuad> current = kReadsAhead ? next : read<kQuad>(step);
        if constexpr (kReadsAhead) {
          next = read<kQuad>(step + kQuad);
        }
        multiply(current, place, sums);
      }
      TOPOS_UNROLL_BY(1)
      for (; step < stop; ++step) {
        multiply(read<1>(step), place, sums);
      }
      write(sums, place, is_first, step == bundle_.length);
    } while (step < bundle_.length);
  }

 private:
  template <int N>
  TOPOS_FN Entries<N> read(u32 step) const {
    const u32 entry = (bundle_.first_quad + step / kQuad * kSliceBundles) * kQuad + step % kQuad;
    Entries<N> entries;
    entries.inputs = read_pack<N>(inputs_ + entry);
    TOPOS_UNROLL
    for (int member = 0; member < kMembers; ++member) {
      entries.weights[member] = read_pack<N>(weights_ + (member * quads_ * kQuad + entry));
    }
    return entries;
  }

  template <int N, class Place>
  TOPOS_FN static void multiply(const Entries<N>& entries, const Place& place, Sums& sums) {
    TOPOS_UNROLL
    for (int entry = 0; entry < N; ++entry) {
      TOPOS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        const Records<Config> values =
            read_pack<kPackOf<T>>(place.input(entries.inputs[entry], pack * kSharers));
        TOPOS_UNROLL
        for (int member = 0; member < kMembers; ++member) {
          accumulate(sums[member][pack], entries.weights[member][entry], values);
        }
      }
    }
  }

  /// The sum of the chunks so far waits where the output will be.
  template <class Place>
  TOPOS_FN void write(const Sums& sums, const Place& place, bool is_first, bool is_last) const {
    const Pack<i32, kMembers> outputs = read_pack<kMembers>(members_);
    TOPOS_UNROLL
    for (int member = 0; member < kMembers; ++member) {
      TOPOS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        T* address = place.output(outputs[member], pack * kSharers);
        Records<Config> total = sums[member][pack];
        if (!is_first) {
          total = add_packs(read_pack<kPackOf<T>>(address), total);
        }
        write_pack(address, is_last ? place.finish(outputs[member], total) : total);
      }
    }
  }

  Bundle bundle_;
  const i32* members_;
  const Input* inputs_;
  const T* weights_;
  u32 quads_;
};

}  // namespace topos::kernels
