#include "io/formats/sealed.hpp"

#include <nlohmann/json.hpp>

#include "io/formats/checksum.hpp"
#include "io/formats/limits.hpp"
#include "io/formats/nesting.hpp"

namespace topos::io {
namespace {

// Every seal has both of these keys, so damage to one does not pass for a file without a seal.
constexpr const char* kChecksumKey = "topos.checksum";
constexpr const char* kContentKey = "topos.content";
constexpr std::string_view kFactPrefix = "topos.fact.";

/// What stands for the checksum while it is computed.
constexpr std::string_view kBlankChecksum = "00000000000000000000000000000000";

/// Where the text of a key of the metadata starts. It takes no parser, so a damaged header will do.
std::optional<std::size_t> find_value(std::string_view header, std::string_view key) {
  const std::string lead = fmt::format(R"("{}":")", key);
  const std::size_t at = header.find(lead);
  return at == header.npos ? std::nullopt : std::optional(at + lead.size());
}

Checksum checksum_of_header(std::string_view header) {
  const std::uint64_t length = header.size();
  Checksum checksum;
  checksum.add(std::as_bytes(std::span(&length, 1)));
  checksum.add(header);
  return checksum;
}

/// Empty unless the file starts as a safetensors file does.
std::string header_if_any(InputFile& file) {
  std::uint64_t length = 0;
  if (file.remaining() < sizeof(length)) return {};
  file.read(std::as_writable_bytes(std::span(&length, 1)));
  return length > std::min<std::uint64_t>(file.remaining(), kMostHeaderBytes)
             ? ""
             : file.read_text(length);
}

/// `file` is at the end of its header.
bool has_right_checksum(InputFile& file, std::string header) {
  const std::optional<std::size_t> at = find_value(header, kChecksumKey);
  if (!at) return false;
  const std::string stated = header.substr(*at, kBlankChecksum.size());
  Checksum checksum = checksum_of_header(header.replace(*at, stated.size(), kBlankChecksum));
  checksum.add_rest(file);
  return checksum.digits() == stated;
}

/// Nothing for a file that has no seal. Throws InputError if the seal is broken.
std::optional<std::string> sealed_header(InputFile& file) {
  file.seek(0);
  std::string header = header_if_any(file);
  if (!find_value(header, kChecksumKey) && !find_value(header, kContentKey)) return std::nullopt;
  if (!has_right_checksum(file, header))
    file.fail("it is damaged or altered: its checksum is wrong");
  return header;
}

Facts metadata_of(const InputFile& file, std::string_view header) {
  check_json_extent(file.name(), "the header", header);
  try {
    return nlohmann::json::parse(header).at("__metadata__").get<Facts>();
  } catch (const nlohmann::json::exception&) {
    file.fail("expected a JSON object as header, with metadata of strings");
  }
}

}  // namespace

void write_sealed(const std::filesystem::path& path, std::string_view content,
                  const NamedTensors& tensors, const Facts& facts) {
  Facts metadata{{kChecksumKey, std::string(kBlankChecksum)}, {kContentKey, std::string(content)}};
  for (const auto& [name, fact] : facts) metadata[std::string(kFactPrefix) + name] = fact;
  const auto [header, ordered] = safetensors_parts(path, tensors, metadata);

  OutputFile file(path);
  write_header(file, sizeof(std::uint64_t), header);
  Checksum checksum = checksum_of_header(header);
  for (const Tensor& tensor : ordered) {
    const std::vector<std::byte> bytes = tensor.to_bytes();
    checksum.add(bytes);
    file.write(bytes);
  }
  const std::string digits = checksum.digits();
  file.overwrite(sizeof(std::uint64_t) + *find_value(header, kChecksumKey),
                 std::as_bytes(std::span(digits)));
  file.commit();
}

std::optional<Facts> read_seal(InputFile& file, std::string_view content) {
  const std::optional<std::string> header = sealed_header(file);
  if (!header) return std::nullopt;
  Facts metadata = metadata_of(file, *header);
  if (metadata[kContentKey] != content) return std::nullopt;
  Facts facts;
  for (const auto& [key, fact] : metadata) {
    if (key.starts_with(kFactPrefix)) facts[key.substr(kFactPrefix.size())] = fact;
  }
  return facts;
}

TensorReaders open_checked(InputFile file) {
  sealed_header(file);
  return open_safetensors(std::move(file));
}

}  // namespace topos::io
