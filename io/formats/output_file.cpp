#include "io/formats/output_file.hpp"

#include <cerrno>
#include <system_error>

#include <unistd.h>

#include "core/tensor/fail.hpp"

namespace topos::io {

namespace fs = std::filesystem;

template <class Work>
void OutputFile::attempt(const Work& work) const {
  try {
    work();
  } catch (const std::system_error& error) {
    fail(error.code().message());
  }
}

OutputFile::OutputFile(const fs::path& path) : name_(path.string()) {
  // Through a symbolic link, it is the linked file that is replaced.
  attempt([&] { target_ = fs::weakly_canonical(path); });
  if (!target_.has_filename()) fail("the path names no file");
  std::error_code absent;
  if (const fs::file_status status = fs::status(target_, absent); fs::exists(status)) {
    if (!fs::is_regular_file(status)) fail("it is not a regular file");
    if (access(target_.c_str(), W_OK) != 0) fail(std::generic_category().message(errno));
  }
  attempt([&] { draft_.emplace(target_); });
}

void OutputFile::write(std::span<const std::byte> bytes) {
  overwrite(length_, bytes);
  length_ += bytes.size();
}

void OutputFile::overwrite(std::uint64_t offset, std::span<const std::byte> bytes) {
  attempt([&] { draft_->write(offset, bytes); });
}

void OutputFile::commit() {
  attempt([&] {
    std::error_code absent;
    if (const fs::file_status old = fs::status(target_, absent); fs::exists(old))
      draft_->set_permissions(old.permissions());
    draft_->sync();
    draft_->publish();
  });
}

void OutputFile::fail(std::string_view cause) const {
  detail::fail<DeviceError>("{}: cannot write: {}", name_, cause);
}

}  // namespace topos::io
