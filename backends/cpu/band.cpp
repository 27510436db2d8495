#include "backends/cpu/band.hpp"

#include <algorithm>
#include <cstring>

#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

Access places_in_padded(const std::vector<PaddedAxis>& padded) {
  std::vector<Access::Axis> axes(padded.size());
  std::int64_t stride = 1;
  std::int64_t offset = 0;
  for (std::size_t i = padded.size(); i-- > 0;) {
    axes[i] = {padded[i].length, stride};
    offset += padded[i].before * stride;
    stride *= padded[i].padded();
  }
  return Access::of(axes, offset);
}

}  // namespace

Bands::Bands(const Expression& image, const Patches& patches, std::int64_t width, Target target)
    : patches_(patches),
      reach_(patches.padded.columns.position(width - 1) + 1),
      places_(places_in_padded(patches.axes)),
      image_(image, target, static_cast<std::int64_t>(image_elements(patches.axes))) {
  if (patches.fill) fill_.emplace(*patches.fill, target, 1);
}

std::optional<std::string> Bands::refusal(const Patches& patches) {
  const auto goes_forward = [](const Access::Axis& axis) { return axis.stride >= 0; };
  if (!patches.padded.rows.ascends() ||
      !std::ranges::all_of(patches.padded.columns.axes, goes_forward))
    return "its windows do not follow the order of the image";
  return std::nullopt;
}

std::int64_t Bands::inside_before(std::int64_t position) const {
  std::int64_t padded_stride = 1;
  for (const PaddedAxis& axis : patches_.axes) padded_stride *= axis.padded();
  std::int64_t stride = static_cast<std::int64_t>(image_elements(patches_.axes));
  std::int64_t count = 0;
  for (const PaddedAxis& axis : patches_.axes) {
    padded_stride /= axis.padded();
    stride /= axis.length;
    const std::int64_t coordinate = position / padded_stride - axis.before;
    count += std::clamp<std::int64_t>(coordinate, 0, axis.length) * stride;
    if (coordinate < 0 || coordinate >= axis.length) break;
    position %= padded_stride;
  }
  return count;
}

Bands::Reader::Reader(const Bands& bands, const Frame& frame)
    : bands_(bands), image_(bands.image_, frame) {
  if (bands.fill_) Strips::Evaluator(*bands.fill_, frame).write(0, 1, &fill_);
}

template <class Word>
void Bands::Reader::write_padded(std::int64_t begin, std::int64_t end, Word* out) {
  Word fill;
  std::memcpy(&fill, &fill_, sizeof fill);
  Word* written = out;
  const std::int64_t last = bands_.inside_before(end);
  for (std::int64_t first = bands_.inside_before(begin); first < last; first += kStrip) {
    const std::int64_t count = std::min(kStrip, last - first);
    const auto* strip = static_cast<const Word*>(image_.read(first, count));
    bands_.places_.for_each_run(first, count,
                                [&](std::int64_t done, std::int64_t place, Access::Axis run) {
                                  const std::int64_t together = run.stride == 1 ? run.length : 1;
                                  for (std::int64_t i = 0; i < run.length; i += together) {
                                    Word* start = out + (place + i * run.stride - begin);
                                    std::fill(written, start, fill);
                                    written = std::copy_n(strip + done + i, together, start);
                                  }
                                });
  }
  std::fill(written, out + (end - begin), fill);
}

Bands::Band Bands::Reader::read(std::int64_t begin, std::int64_t end) {
  const std::size_t size = bands_.image_.size();
  if (!room_ || room_->bytes() < (end - begin) * size) room_.emplace((end - begin) * size);
  if (!bands_.fill_)
    return {static_cast<const std::byte*>(image_.read(begin, end - begin, room_->data())), begin};
  dispatch_width(size, [&]<class Word>(Word) { write_padded(begin, end, room_->data<Word>()); });
  return {room_->data(), begin};
}

}  // namespace topos::detail::cpu
