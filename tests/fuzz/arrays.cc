// Data: arrays, tables, sound and bitmaps, with the preprocessing that a model stores for them.
//
// An input is a head, an empty line and a file. The head's first line has the file's type and the
// shape of a model's input, and each further line is an entry of the model's metadata. The type
// "members" makes a zip archive of the parts between form feeds, each under the name on its first
// line, since changes to an archive's own bytes rarely pass its checksums.
#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/archive.h"
#include "data/npz.h"
#include "dunnock/data.h"
#include "tests/fuzz/harness.h"

namespace dunnock::fuzz {
namespace {

using namespace std::string_literals;

/// Takes the text up to `mark` off the front, or all of it.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view part = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(text.size(), part.size() + mark.size()));
  return part;
}

TensorInfo model_input(std::string_view sizes) {
  TensorInfo input{"in", DType::kFloat32};
  if (sizes.starts_with('q')) input = {"in", DType::kInt8, {}, 0.5F, 3};
  for (const std::string_view size : split_at(sizes.substr(sizes.starts_with('q') ? 1 : 0), ','))
    input.shape.push_back(parse_integer(size).value_or(1));
  if (element_count(input.shape) > 4096) refuse("the input is too large to be quick");
  return input;
}

Preprocessing stored_preprocessing(std::string_view lines) {
  std::map<std::string, std::string> metadata;
  while (!lines.empty()) {
    const std::string key(take_until(lines, " "));
    metadata["dunnock." + key] = take_until(lines, "\n");
  }
  Preprocessing settings = Preprocessing::from_metadata(metadata);
  settings.store_in(metadata);
  ensure(Preprocessing::from_metadata(metadata) == settings, "preprocessing is stored as it is");
  return settings;
}

std::string zipped(std::string_view parts) {
  std::map<std::string, std::string> members;
  while (!parts.empty()) {
    std::string_view part = take_until(parts, "\f\f");
    const std::string name(take_until(part, "\n"));
    members[name] = part;
  }
  return data::write_zip(members);
}

std::filesystem::path data_file(std::string_view type, std::string_view bytes) {
  // A sanitizer sees a read past the end of these bytes, and not past that of a mapped file.
  if (type == "npy" && bytes.size() % 4 == 1) read_npy(bytes);
  if (type == "npz" && bytes.size() % 4 == 1) read_npz(bytes);
  if (type == "members") return as_file(bytes.starts_with('x') ? "a.npz" : "a.zip", zipped(bytes));
  constexpr std::array<std::string_view, 6> kTypes = {"npy", "npz", "csv", "bmp", "wav", "bin"};
  if (std::ranges::count(kTypes, type) == 0) refuse("the type is unknown");
  return as_file("a."s.append(type), bytes);
}

void feed_data(std::string_view bytes) {
  std::string_view head = take_until(bytes, "\n\n");
  const std::string_view type = take_until(head, " ");
  const TensorInfo input = model_input(take_until(head, "\n"));
  const Preprocessing settings = stored_preprocessing(head);
  const Samples all(Dataset::open(data_file(type, bytes)), {input}, settings);
  const Samples some = all.split().fit.choose(6);
  for (int64_t i = 0; i < some.size(); ++i) {
    ensure(some.read(i)[0].shape() == input.shape, "a sample has the shape of the input");
    some.name(i);
    if (some.has_labels())
      ensure(some.label(i) < std::ssize(some.classes()), "a label is one of the classes");
  }
  try {
    all.targets(all.size() - 1);
  } catch (const Error&) {
    // Most samples have none.
  }
}

std::string npy(std::string_view type, std::string_view order, std::string_view shape,
                std::string_view elements) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type, order, shape);
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header +
         std::string(elements);
}

/// Four pixels by two.
std::string bmp(int32_t bits, int32_t colours) {
  const int32_t start = 54 + 4 * colours;
  const int32_t row = std::max(4, 4 * bits / 8);
  const std::array<int32_t, 13> header = {
      start + 2 * row, 0, start, 40, 4, 2, bits << 16 | 1, 0, 2 * row, 0, 0, colours, 0};
  return "BM"s.append(as_chars(std::as_bytes(std::span(header)))).append(4 * colours + 2 * row, 1);
}

std::string wav(int32_t format, int32_t channels, int32_t bytes) {
  const std::array<int32_t, 5> fields = {16, channels << 16 | format, 8000, 8000 * channels * bytes,
                                         8 * bytes << 16 | channels * bytes};
  return "RIFF\x54\0\0\0WAVEfmt "s.append(as_chars(std::as_bytes(std::span(fields)))) +
         "data\x30\0\0\0"s + std::string(48, '=');
}

Files valid_data() {
  const Tensor x(DType::kFloat32, {3, 2, 2});
  const std::string labels = write_npy(Tensor({3}, std::vector<int64_t>{0, 1, 0}));
  const std::string row = write_npy(Tensor(DType::kInt16, {4}));
  const std::string image = "bmp 1,3,2,2\nmean 1,2,3\nstd 127.5\n";
  return {
      "npy 1,2,2\n\n" + write_npy(x),
      "npy q1,4\nmean 1\nstd 2\n\n" + npy(">f8", "True", "2, 4", std::string(64, '?')),
      "npy 1,2,2,3\nstd 255\nbgr true\n\n" + npy("|u1", "False", "4, 4, 3", std::string(48, 'a')),
      "npy 1,2,4\nhop 2\n\n" + npy("<f2", "False", "9, 2", std::string(36, '<')),
      "npz 1,2,2\n\n" + write_npz({{"x", x}, {"y", Tensor(DType::kInt64, {3})}}),
      "members 1,2,2\n\nx.npy\n" + write_npy(x) + "\f\fy.npy\n" + labels,
      "members 1,4\nclasses a,b%2c\n\nx.npy\n" + write_npy(x) + "\f\fy.npy\n" +
          npy("<U1", "False", "3,", "a\0\0\0b\0\0\0a\0\0\0"s),
      "members 1,4\nraw int8:0.5:3\n\ntrain/a/1.npy\n" + row +
          "\f\ftrain/b/1.bin\n1234\f\ftest/a/2.csv\n1,2,3,4",
      "csv 1,4\n\nTitle\n\"a\";b;c;d;label\n1,5;2;3;4;\"x\"\"y\"\n1.000;2;3;4;z\n",
      "csv 1,2\ncolumns b,1\nlabel-column 3\n\n\357\273\277a,b,c\r\n1e3,-2,7\r\n.5,+4,8\r\n",
      "csv 1,2,2\nhop 1\nlayout nhwc\n\n1\t2\n3\t4\n5\t6\n7\t8\n",
      "csv 1,2\n\n\xff\xfe"
      "1\0;\0"
      "2\0\n\0"
      "3\0;\0"
      "4\0"s,
      "wav 1,8\nsample-rate 8000\n\n" + wav(1, 1, 2),
      "wav 1,2,4\nsample-rate 8000\nhop 1\n\n" + wav(3, 2, 4),
      "bin q1,4\nraw float32\n\n" + std::string(32, '='),
      image + "resize squash\n\n" + bmp(24, 0),
      image + "resize-to 3\nonly-for-pixels true\n\n" + bmp(8, 2),
      "bmp q1,3,3,1\nstd 1\nresize none\nlayout nhwc\n\nP5 4 2 255\n12345678",
  };
}

}  // namespace

const Harness kArrays = {"arrays", feed_data, valid_data, with_other_number};

}  // namespace dunnock::fuzz
