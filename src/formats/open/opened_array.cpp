// A message has a preface that says how to open the array, then the build that wrote it, and then
// the packed array, which only that build can read. Users keep pickles, so later releases must read
// the preface: to change it, add a version.

#include "formats/open/opened_array.hpp"

#include <link.h>

#include <cstdint>
#include <functional>
#include <span>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/text.hpp"
#include "formats/place.hpp"

namespace shardwise {
namespace {

constexpr std::uint8_t preface_version = 1;

/// Stops at the segment that holds this function, and hashes it.
int hash_own_code(dl_phdr_info* object, std::size_t /*size*/, void* hash) {
  const auto own = reinterpret_cast<std::uintptr_t>(&hash_own_code);
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const std::uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_LOAD || own - begin >= segment.p_filesz) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
    const std::string_view code(reinterpret_cast<const char*>(begin), segment.p_filesz);
    *static_cast<std::uint64_t*>(hash) = std::hash<std::string_view>()(code);
    return 1;
  }
  return 0;
}

/// The same wherever this very code runs. It comes from memory, since an upgrade may have replaced
/// the file.
std::uint64_t this_build() {
  static const std::uint64_t build = [] {
    std::uint64_t hash = 0;
    ::dl_iterate_phdr(hash_own_code, &hash);
    return hash;
  }();
  return build;
}

}  // namespace

OpenedArray::OpenedArray(std::vector<std::string> sources, const OpenOptions& options)
    : sources_(std::move(sources)), options_(options) {
  options_.execution = {};  // It is for this call alone.
  reopen(options.execution);
}

void OpenedArray::reopen(const Execution& execution) {
  OpenOptions options = options_;
  options.execution = execution;
  Array array = base_ ? relax(*base_, {!options.verify, options.allow_overflow})
                      : open_all(sources_, options);
  for (const auto& [dtype, overflow] : casts_) array = cast(array, dtype, overflow);
  array_ = std::move(array);
}

OpenedArray OpenedArray::with(const OpenOptions& options) const {
  if (options.stored_as)
    fail("stored_as goes only with paths. For an Array of files, pass it to the first open.");
  if (describes_one_array(options) || options.mmap) {
    fail(
        "axis, stack, raw, row_shape, offset and open's mmap say how files are opened, so they go "
        "only with paths.\nTo join arrays that are open, use sw.concatenate or sw.stack.");
  }
  OpenedArray result = *this;
  const bool drops_checks = options_.verify && !options.verify;
  const bool relaxes_casts = options.allow_overflow && !options.dtype;
  if (drops_checks) result.options_.verify = false;
  if (relaxes_casts) {
    result.options_.allow_overflow = true;
    for (auto& later : result.casts_) later.second = Overflow::allow;
  }
  result.array_ = relax(array_, {drops_checks, relaxes_casts});
  if (options.dtype) {
    const Overflow overflow = options.allow_overflow ? Overflow::allow : Overflow::refuse;
    result.array_ = cast(result.array(), *options.dtype, overflow);
    result.casts_.emplace_back(*options.dtype, overflow);
  }
  return result;
}

std::string OpenedArray::pack() const {
  Packer out;
  out.put(preface_version, sources_, options_.dtype, options_.stored_as, options_.allow_gaps,
          options_.verify, options_.allow_overflow);
  // Each flag and value apart, since an optional number has padding that nothing sets.
  out.put(options_.mmap, options_.stack, options_.axis.value_or(0), options_.select, options_.raw,
          options_.row_shape, options_.offset.has_value(), options_.offset.value_or(0),
          casts_.size());
  for (const auto& [dtype, overflow] : casts_) out.put(dtype, overflow == Overflow::allow);
  out.put(array().spec(), this_build());
  if (!base_) array().impl().pack(out, array().impl().all());
  return out.take();
}

OpenedArray OpenedArray::unpack(std::string_view message, const std::optional<Array>& base,
                                const Execution& execution) {
  Unpacker in(message);
  if (in.get<std::uint8_t>() != preface_version)
    fail("this array was packed by a later release of shardwise.\nUpgrade, or open its source.");
  OpenedArray opened;
  OpenOptions& options = opened.options_;
  opened.base_ = base;
  in.get_into(opened.sources_, options.dtype, options.stored_as, options.allow_gaps, options.verify,
              options.allow_overflow);
  in.get_into(options.mmap, options.stack, options.axis.emplace(), options.select, options.raw,
              options.row_shape);
  const auto has_offset = in.get<bool>();
  if (const auto offset = in.get<std::uint64_t>(); has_offset) options.offset = offset;
  for (auto left = in.get<std::size_t>(); left > 0; --left) {
    auto dtype = in.get<DType>();
    opened.casts_.emplace_back(std::move(dtype),
                               in.get<bool>() ? Overflow::allow : Overflow::refuse);
  }
  const auto spec = in.get<ArraySpec>();
  if (in.get<std::uint64_t>() == this_build() && !base) {
    opened.array_ = unpack_array(in);
  } else {
    opened.reopen(execution);
  }
  opened.require_spec(spec);
  return opened;
}

std::string pack_for_this_build(const Array& array) {
  Packer out;
  array.impl().pack(out.put(this_build()), array.impl().all());
  return out.take();
}

std::optional<Array> unpack_if_this_build(std::string_view message) {
  Unpacker in(message);
  return in.get<std::uint64_t>() == this_build() ? std::optional(unpack_array(in)) : std::nullopt;
}

void OpenedArray::require_spec(const ArraySpec& first) const {
  const ArraySpec& now = array().spec();
  if (now == first) return;
  fail_on(sources_.size() == 1 ? shown(sources_.front()) : array().impl().name(),
          "has changed since it was opened: it was {} of shape {}, and is now {} of shape {}. Open "
          "it again.",
          first.dtype.name(), format_shape(first.shape), now.dtype.name(), format_shape(now.shape));
}

}  // namespace shardwise
