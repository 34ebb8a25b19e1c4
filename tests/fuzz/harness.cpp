#include "harness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "storage/source.hpp"

namespace shardwise::fuzz {

void require(bool holds, std::source_location where) {
  if (holds) return;
  fmt::print(stderr, "{}:{}: the requirement is false\n", where.file_name(), where.line());
  std::abort();
}

void check_message(std::string_view message) {
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; };
  const bool is_fit = !message.empty() && std::ranges::none_of(message, is_control);
  if (!is_fit) fmt::print(stderr, "{}\n", printable(message));
  require(is_fit);
}

std::shared_ptr<const Source> source_of(std::string_view input) {
  return std::make_shared<MemorySource>(std::string(input_name), std::as_bytes(std::span(input)));
}

std::optional<std::string> read_elements(const Stored& stored) {
  const Array array = stored_array(stored);
  if (array.spec().bytes() > MiB) return std::nullopt;
  const std::uint64_t count = array.spec().elements();
  std::string whole(array.spec().bytes(), '1');
  array.read({0, count}, std::as_writable_bytes(std::span(whole)));

  std::string parts(whole.size(), '2');
  const auto out = std::as_writable_bytes(std::span(parts));
  const std::uint64_t cut = count / 3;
  const std::size_t cut_bytes = cut * array.spec().dtype.itemsize();
  array.read({cut, count}, out.subspan(cut_bytes));
  array.read({0, cut}, out.first(cut_bytes));
  require(parts == whole);
  return whole;
}

}  // namespace shardwise::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  shardwise::fuzz::check({data, size});
  return 0;
}
