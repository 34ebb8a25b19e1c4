#include "formats/npy.hpp"
#include <array>
#include "array/literal.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t max_header_bytes = MiB;
/// Nearly every header fits, apart from its padding.
constexpr std::size_t first_read_bytes = 512;

Layout interpret_header(const Literal& header) {
  if (header.kind != Literal::Kind::dict) fail("its header is not a dictionary.");
  constexpr std::array<std::string_view, 3> keys{"descr", "fortran_order", "shape"};
  std::array<const Literal*, keys.size()> values{};
  for (std::size_t i = 0; i < header.items.size(); i += 2) {
    const auto* key = std::ranges::find(keys, header.items[i].text);
    if (key == keys.end())
      fail("its header has the unknown key {}.", excerpt(header.items[i].text));
    values.at(static_cast<std::size_t>(key - keys.begin())) = &header.items[i + 1];
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (values.at(i) == nullptr) fail("its header lacks the key '{}'.", keys.at(i));
  }
  const auto [descr, fortran_order, shape] = values;
  if (fortran_order->kind != Literal::Kind::boolean) fail("'fortran_order' is not True or False.");
  Layout layout{parse_descr(*descr), parse_shape(*shape)};
  // A shape that overflows here is refused when its size is taken.
  for (std::uint64_t stride = 1; const std::uint64_t length : layout.shape) {
    if (fortran_order->number != 0) layout.strides.push_back(stride);
    stride *= length;
  }
  return layout;
}

/// A digit, a comma, and exactly three digits.
bool has_grouped_digits(std::string_view text) {
  for (std::size_t at = text.find(',', 1); at != std::string_view::npos;
       at = text.find(',', at + 1)) {
    if (is_digit(text[at - 1]) && text.find_first_not_of("0123456789", at + 1) == at + 4)
      return true;
  }
  return false;
}

class NpyFile final : public Archive {
 public:
  explicit NpyFile(const OpenedFile& file) : file_(file.lasting) {
    layouts_.push_back(read_npy_header(*file.now));
    end_ = end_of_payload(*file_, layouts_.back());
    while (end_ < file_->size() && has_npy_at(*file.now, end_)) {
      const Window rest(file.now, name_of(layouts_.size()), end_, file_->size() - end_);
      Layout& layout = layouts_.emplace_back(read_npy_header(rest));
      layout.offset += end_;
      end_ = end_of_payload(rest, layout);
    }
    for (std::size_t i = 0; i < layouts_.size(); ++i)
      keys_.push_back(layouts_.size() > 1 ? std::to_string(i) : "");
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return keys_; }
  [[nodiscard]] bool is_named() const override { return keys_.size() > 1; }
  [[nodiscard]] std::uint64_t spare_bytes() const override {
    return file_->size() - std::min(end_, file_->size());
  }

  [[nodiscard]] Stored member(std::size_t index, const Task& /*task*/) const override {
    if (!is_named()) return {file_, layouts_[index]};
    return {std::make_shared<Window>(file_, name_of(index), 0, file_->size()), layouts_[index]};
  }

 private:
  [[nodiscard]] std::string name_of(std::size_t index) const {
    return fmt::format("{}:{}", file_->name(), index);
  }

  std::shared_ptr<const Source> file_;
  std::vector<Layout> layouts_;
  std::vector<std::string> keys_;
  std::uint64_t end_ = 0;
};

}  // namespace

Layout read_npy_header(const Source& source) {
  std::string head = source.read_text(0, std::min<std::uint64_t>(source.size(), first_read_bytes));
  if (!head.starts_with(npy_magic)) fail_for_content(source, "an .npy file");
  const auto read_up_to = [&](std::uint64_t size) {
    if (size > source.size()) {
      fail_on(source.name(), "is cut short: it has {} bytes, but its header needs {}.",
              source.size(), size);
    }
    if (size > head.size()) head += source.read_text(head.size(), size - head.size());
  };

  read_up_to(10);
  const auto major = static_cast<unsigned char>(head[6]);
  const auto minor = static_cast<unsigned char>(head[7]);
  if (major < 1 || major > 3 || minor != 0) {
    fail_on(source.name(), "has .npy format version {}.{}, but only 1.0, 2.0 and 3.0 exist.", major,
            minor);
  }
  const std::size_t start = major == 1 ? 10 : 12;
  read_up_to(start);
  const std::uint64_t length = major == 1 ? load_little_endian<std::uint16_t>(&head[8])
                                          : load_little_endian<std::uint32_t>(&head[8]);
  if (length > max_header_bytes) {
    fail_on(source.name(), "has a header of {} bytes, and the limit is 1 MiB.", length);
  }
  read_up_to(start + length);

  std::string_view text = std::string_view(head).substr(start, length);
  // Padding may be kilobytes long, so it is dropped a word at a time.
  if (text.ends_with('\n')) text.remove_suffix(1);
  while (text.ends_with("        ")) text.remove_suffix(8);
  const Literal header = within(source.name(), "has a bad header", [&] {
    return parse_literal(text, major == 3 ? Encoding::utf8 : Encoding::latin1);
  });
  Layout layout = within(source.name(), "cannot be read", [&] { return interpret_header(header); });
  layout.offset = start + length;
  // A program that groups digits writes 1124 rows as (1,124, 8), which is also a shape.
  if (has_grouped_digits(text)) {
    const std::uint64_t end = end_of_payload(source, layout);
    if (end < source.size() && !has_npy_at(source, end)) {
      fail_on(source.name(),
              "has a bad header: the shape {} leaves {} bytes unread, so it seems to be written "
              "with digit grouping.\nWrite the file again in the C locale.",
              format_shape(layout.shape), source.size() - end);
    }
  }
  return layout;
}

std::uint64_t end_of_payload(const Source& source, const Layout& layout) {
  return within(source.name(), "has an impossible shape", [&] {
    std::uint64_t bytes = layout.type.dtype.itemsize();
    for (const std::uint64_t length : layout.shape) bytes = checked_multiply(bytes, length);
    return checked_add(layout.offset, bytes);
  });
}

bool has_npy_at(const Source& source, std::uint64_t offset) {
  return source.size() - offset >= npy_magic.size() &&
         source.read_text(offset, npy_magic.size()) == npy_magic;
}

std::string make_npy_header(const ArraySpec& spec, HeaderPadding padding) {
  const std::string text = fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}",
                                       format_descr(spec.dtype), format_shape(spec.shape));
  const auto padded_size = [&](std::uint64_t start) {
    std::uint64_t size = padding.modulus + padding.remainder;
    while (size < start + text.size() + 1) size += padding.modulus;
    return size;
  };
  const bool version_1 = padded_size(10) - 10 <= 0xFFFF;
  const std::size_t start = version_1 ? 10 : 12;
  const std::uint64_t length = padded_size(start) - start;
  if (length > max_header_bytes) fail("the dtype needs a header over the limit of 1 MiB.");

  std::string header(npy_magic);
  header += {version_1 ? '\1' : '\2', '\0'};
  for (int shift = 0; header.size() < start; shift += 8)
    header += static_cast<char>(length >> shift);
  header += text;
  header.resize(start + length - 1, ' ');
  return header + '\n';
}

std::unique_ptr<Archive> open_npy(const OpenedFile& file) {
  return std::make_unique<NpyFile>(file);
}

}  // namespace shardwise
