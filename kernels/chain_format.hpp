// How a chain's layers are packed in one block of device memory. Both sides compile this file.
//
// The block starts with a `PackedLayer` for each layer, and one more that has only `inputs` and
// `edges_before`. Every offset is in bytes from there.
//
// A bundle is the work of one thread: a list of inputs, and the weights of the one or
// `kSharedMembers` outputs that read exactly that list. Bundles are sorted by length and stored in
// slices of `kSliceBundles`. A slice interleaves its bundles' lists a quad of entries at a time, so
// that neighbouring threads read neighbouring quads.

#pragma once

#include "kernels/operands.hpp"

namespace topos::kernels {

inline constexpr int kQuad = 4;
inline constexpr int kSliceBundles = 32;
/// Four outputs, two packs of records and two quads of weights fill a thread's registers.
inline constexpr int kSharedMembers = 4;
inline constexpr int kSharedPacks = 2;

struct alignas(8) Bundle {
  /// Its quad q is number `first_quad + q * kSliceBundles` of its list.
  u32 first_quad;
  u32 length;
};

/// A layer's bundles that have one number of members.
struct alignas(kPackBytes) BundleList {
  /// A `Bundle` for each.
  i64 bundles;
  /// i32 [bundle, member]: the outputs.
  i64 members;
  /// Indices [quad, entry], as narrow as the chain's width allows.
  i64 inputs;
  /// [member, quad, entry].
  i64 weights;
  i32 count;
  /// They end with a slice's worth of padding, so that a thread may always read one quad ahead.
  u32 quads;
};

struct alignas(kPackBytes) PackedLayer {
  BundleList shared;
  BundleList single;
  /// The entries of all earlier layers.
  i64 edges_before;
  /// What the activation's load n reads starts at `parameters + n * parameter_stride`.
  i64 parameters;
  i64 parameter_stride;
  i32 inputs;
  i32 outputs;
  /// Which of the chain's distinct activations follows the product.
  i32 activation;
};

}  // namespace topos::kernels
