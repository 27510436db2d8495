#pragma once

// Fashion-MNIST, by Zalando Research: grey pictures of clothes in ten classes.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <topos/tree.hpp>

namespace example {

/// Where Debian's dataset-fashion-mnist puts it.
inline constexpr const char* kFashionFolder = "/usr/share/datasets/fashion-mnist";
inline constexpr std::int64_t kSide = 28;
inline constexpr std::int64_t kClasses = 10;

struct Pictures {
  /// u8[count, 1, 28, 28] and u8[count].
  topos::Tensor pixels, labels;
  TOPOS_FIELDS(pixels, labels)

  /// The pixels in f32, with about the mean 0 and the variance 1.
  topos::Tensor standardised() const;
};

class Fashion {
 public:
  /// `part` is "train" or "t10k". Throws InputError if its files are missing or damaged.
  Fashion(const std::filesystem::path& folder, const std::string& part);

  std::int64_t size() const { return std::ssize(labels_); }
  Pictures pick(const std::vector<std::int64_t>& examples) const;
  /// The percentage of pictures whose largest logit is their label's.
  double accuracy(const std::function<topos::Tensor(const Pictures&)>& logits) const;

 private:
  std::vector<std::uint8_t> pixels_, labels_;
};

}  // namespace example
