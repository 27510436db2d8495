// Runs the example `classify_image`, which lies beside the test program.

#include <array>
#include <set>

#include <gmock/gmock.h>
#include <stb/stb_image_write.h>

#include "tests/cli/command.hpp"
#include "tests/onnx/writer.hpp"

namespace topos::test::onnx {
namespace {

using namespace std::string_literals;

class ClassifyImage : public OnnxTest {
 protected:
  enum class Side : std::uint8_t { top, bottom, left, right };

  /// Where the first stored row and the first stored column belong, by the EXIF standard's table.
  static constexpr std::array<std::pair<Side, Side>, 8> kOrientations{{{Side::top, Side::left},
                                                                       {Side::top, Side::right},
                                                                       {Side::bottom, Side::right},
                                                                       {Side::bottom, Side::left},
                                                                       {Side::left, Side::top},
                                                                       {Side::right, Side::top},
                                                                       {Side::right, Side::bottom},
                                                                       {Side::left, Side::bottom}}};
  static constexpr int kWidth = 64;
  static constexpr int kHeight = 32;

  /// A picture of four grey quarters, stored as a camera in that orientation would.
  static std::string encoded(int orientation, bool as_png) {
    const auto [first_row, first_column] = kOrientations.at(orientation - 1);
    const bool is_transposed = first_row == Side::left || first_row == Side::right;
    const int rows = is_transposed ? kWidth : kHeight;
    const int columns = is_transposed ? kHeight : kWidth;
    const auto shade = [](Side start, bool in_far_half) {
      const bool is_far = in_far_half != (start == Side::bottom || start == Side::right);
      return !is_far ? 0 : start == Side::top || start == Side::bottom ? 160 : 80;
    };
    std::vector<std::uint8_t> pixels;
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        pixels.push_back(shade(first_row, row >= rows / 2) +
                         shade(first_column, column >= columns / 2));
      }
    }
    std::string file;
    const auto append = [](void* to, void* data, int size) {
      static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
    };
    EXPECT_NE(as_png ? stbi_write_png_to_func(append, &file, columns, rows, 1, pixels.data(), 0)
                     : stbi_write_jpg_to_func(append, &file, columns, rows, 1, pixels.data(), 100),
              0);
    return file;
  }

  /// A TIFF header and one directory with the one tag, in either order of bytes.
  static std::string tags(int orientation) {
    const char value = static_cast<char>(orientation);
    return (orientation % 2 == 0 ? "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + value + '\0'
                                 : "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + value) +
           std::string(6, '\0');
  }

  static std::string segment(const std::string& data) {
    return "\xff\xe1\0"s + static_cast<char>(data.size() + 2) + data;
  }

  std::string classes(const std::string& image) const {
    const Outcome outcome = run_program(this_program().replace_filename("classify_image"),
                                        {model_, folder.write("image", image), "cpu"}, "true");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

 private:
  /// Each colour of each quarter is a class.
  std::string model_ = save(input("x", {1, 3, 2, 2}) + node("Flatten", {"x"}, {"y"}) + output("y"));
};

TEST_F(ClassifyImage, SeesAJpegUprightInEveryOrientation) {
  const std::string upright = classes(encoded(1, false));
  // The blue of the bottom right quarter.
  EXPECT_THAT(upright, testing::ContainsRegex("^on cpu\n[^\n]*class 11\n"));
  std::set<std::string> untagged;
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string image = encoded(orientation, false);
    untagged.insert(classes(image));
    const std::string exif = segment("Exif\0\0"s + tags(orientation));
    EXPECT_EQ(classes(std::string(image).insert(2, exif)), upright) << orientation;
    // Editors put other metadata first.
    const std::string xmp = segment("http://ns.adobe.com/xap/1.0/\0<x/>"s);
    EXPECT_EQ(classes(std::string(image).insert(2, xmp + exif)), upright) << orientation;
  }
  EXPECT_EQ(untagged.size(), 8);
}

TEST_F(ClassifyImage, SeesAPngUprightToo) {
  constexpr std::size_t kEndOfHeader = 33;
  const std::string data = tags(6);
  // Neither library reads the checksum.
  const std::string chunk = "\0\0\0"s + static_cast<char>(data.size()) + "eXIf" + data + "none";
  EXPECT_EQ(classes(encoded(6, true).insert(kEndOfHeader, chunk)), classes(encoded(1, true)));
}

TEST_F(ClassifyImage, TakesAnOrientationThatMeansNothingForNone) {
  const std::string image = encoded(1, false);
  for (const std::string& data : {tags(0), tags(9), tags(6).substr(0, 12)})
    EXPECT_EQ(classes(std::string(image).insert(2, segment("Exif\0\0"s + data))), classes(image));
}

}  // namespace
}  // namespace topos::test::onnx
