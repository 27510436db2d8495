#include "io/formats/foreign.hpp"

#include <algorithm>
#include <array>

namespace topos::io {

namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPyTorch =
    "it is a PyTorch or pickle file, which only Python can read; there, convert tensors with "
    "safetensors.torch.save_file(torch.load(FILE), \"FILE.safetensors\"), or a model with "
    "torch.onnx.export";

struct ForeignKind {
  std::string_view start;
  /// Also somewhere in the first bytes.
  std::string_view within;
  std::string_view advice;
};

/// The first that matches counts.
constexpr auto kForeignKinds = std::to_array<ForeignKind>({
    {kGzipMark, "",
     "it is compressed with gzip; unpack it with `gunzip -c`, or, if it is text, end its name in "
     ".mtx.gz, .tsv.gz or .csv.gz"},
    {"BZh", "1AY&SY", "it is compressed with bzip2; unpack it with `bunzip2 -c`"},
    {"\xFD\x37zXZ", "", "it is compressed with xz; unpack it with `unxz -c`"},
    {"\x28\xB5\x2F\xFD", "", "it is compressed with Zstandard; unpack it with `unzstd -c`"},
    {"PK\3\4", ".pkl", kPyTorch},
    {"PK\3\4", "/data/", kPyTorch},
    {"PK\3\4", ".npy", "it is an archive of NumPy's or SciPy's; end its name in .npz"},
    {"PK\3\4", ".xml", "it is a workbook or a document; save its table as .csv"},
    {"PK\3\4", "", "it is a zip archive; unpack it with `unzip`"},
    {"\x80\2", "", kPyTorch},
    {"\x80\3", "", kPyTorch},
    {"\x80\4", "", kPyTorch},
    {"\x80\5", "", kPyTorch},
    {"\x89HDF", "", "it is an HDF5 file; read it with h5py, and save it with numpy.savez"},
    {"MATLAB ", "MAT-file",
     "it is a MATLAB file; read it with scipy.io.loadmat, and save it with numpy.savez or "
     "scipy.sparse.save_npz"},
    {"version https://git-lfs", "",
     "it is only a pointer to a file in Git LFS; fetch that with `git lfs pull`"},
});

/// Such a file starts with a length, whose low bytes may spell any mark.
bool starts_like_safetensors(std::string_view head) {
  constexpr std::size_t kLowBytes = 4;
  return head.size() > kLowBytes && head.substr(kLowBytes).starts_with("\0\0\0\0{"sv);
}

}  // namespace

std::string_view foreign_content(std::string_view head) {
  if (starts_like_safetensors(head)) return {};
  const auto* const found = std::ranges::find_if(kForeignKinds, [&](const ForeignKind& kind) {
    return head.starts_with(kind.start) && head.find(kind.within) != std::string_view::npos;
  });
  return found != kForeignKinds.end() ? found->advice : std::string_view();
}

std::string_view foreign_extension(std::string_view extension) {
  constexpr std::array kPickled{".pt"sv, ".pth"sv, ".ckpt"sv, ".pkl"sv};
  return std::ranges::count(kPickled, extension) > 0 ? kPyTorch : std::string_view();
}

}  // namespace topos::io
