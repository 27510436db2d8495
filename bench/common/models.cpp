#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "topos/io.hpp"

namespace topos::bench {
namespace {

constexpr std::int64_t kSentenceTokens = 128;

io::NamedTensors images_for(const io::Model& model, std::int64_t batch) {
  return model.generate_inputs({{"batch", batch}});
}

/// No sentence is padded, so no library can skip a token.
io::NamedTensors sentences_for(const io::Model& model, std::int64_t batch) {
  io::NamedTensors inputs =
      model.generate_inputs({{"batch_size", batch}, {"sequence_length", kSentenceTokens}});
  inputs.at("attention_mask") = ones({batch, kSentenceTokens}, DType::i64);
  return inputs;
}

Case pretrained(const std::filesystem::path& folder, const std::string& name, std::int64_t batch,
                io::NamedTensors (*inputs_for)(const io::Model&, std::int64_t)) {
  const auto make = [=, path = folder / (name + ".onnx")] {
    const io::Model model = io::load_model(path);
    const auto call = [model](const io::NamedTensors& inputs) {
      return model(inputs).at(model.outputs().front().name);
    };
    return Case::Made{
        {.function = call, .arguments = inputs_for(model, batch), .work = {Unit::records, batch}}};
  };
  return {.name = fmt::format("{}/batch:{}", name, batch), .make = make, .python_family = name};
}

}  // namespace

std::vector<Case> pretrained_models(const std::filesystem::path& folder) {
  return {
      pretrained(folder, "resnet18", 8, images_for), pretrained(folder, "resnet18", 1, images_for),
      pretrained(folder, "resnet50", 8, images_for), pretrained(folder, "resnet50", 1, images_for),
      pretrained(folder, "minilm", 8, sentences_for)};
}

}  // namespace topos::bench
