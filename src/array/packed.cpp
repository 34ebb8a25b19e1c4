#include "array/packed.hpp"

#include <stdexcept>

#include "array/array_impl.hpp"
#include "array/check.hpp"
#include "shardwise/views.hpp"
#include "storage/buffered.hpp"
#include "storage/crc_checked.hpp"
#include "storage/file_source.hpp"
#include "storage/inflate.hpp"
#include "storage/remote/store.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

/// Stands for the shards that another process reads.
class Absent final : public Array::Impl {
 public:
  using Impl::Impl;

  void read(std::span<const Piece> /*pieces*/, const Task& /*task*/) const override {
    throw std::logic_error("rows were read that belong to another process");
  }
  [[nodiscard]] std::string name() const override { return "another process's shards"; }
};

void pack_patches(Packer& out, const std::vector<Patch>& patches) {
  out.put(static_cast<std::uint32_t>(patches.size()));
  for (const Patch& patch : patches) {
    pack_patches(out.put(patch.action, patch.offset, patch.width, patch.count), patch.inner);
  }
}

std::vector<Patch> unpack_patches(Unpacker& in) {
  std::vector<Patch> patches;
  for (auto left = in.get<std::uint32_t>(); left > 0; --left) {
    Patch& patch = patches.emplace_back();
    in.get_into(patch.action, patch.offset, patch.width, patch.count);
    patch.inner = unpack_patches(in);
  }
  return patches;
}

}  // namespace

std::shared_ptr<const Source> unpack_source(Unpacker& in) {
  switch (const auto tag = in.get<SourceTag>()) {
    case SourceTag::file:
    case SourceTag::growing_file:
      return FileSource::unpack(in, tag);
    case SourceTag::window: {
      auto whole = unpack_source(in);
      auto name = in.get<std::string>();
      const auto offset = in.get<std::uint64_t>();
      return std::make_shared<Window>(std::move(whole), std::move(name), offset,
                                      in.get<std::uint64_t>());
    }
    case SourceTag::inflated: {
      auto compressed = unpack_source(in);
      return inflate(read_ahead(std::move(compressed)), in.get<std::uint64_t>());
    }
    case SourceTag::crc_checked:
      return CrcChecked::unpack(unpack_source(in), in);
    case SourceTag::held_whole:
      return held_whole(unpack_source(in));
    case SourceTag::remote:
      return remote::unpack_source(in);
    default:
      fail("a message from another process names an unknown kind of source.");
  }
}

void pack_stored(Packer& out, const Stored& stored) {
  const Layout& layout = stored.layout;
  stored.source->pack(out);
  out.put(layout.type.dtype, layout.shape, layout.offset, layout.strides);
  pack_patches(out, layout.type.to_native);
}

Stored unpack_stored(Unpacker& in) {
  Stored stored{unpack_source(in), {{in.get<DType>()}, {}}};
  in.get_into(stored.layout.shape, stored.layout.offset, stored.layout.strides);
  stored.layout.type.to_native = unpack_patches(in);
  return stored;
}

Array unpack_array(Unpacker& in) {
  switch (in.get<ArrayTag>()) {
    case ArrayTag::stored: {
      Stored stored = unpack_stored(in);
      // No process reads all of a member that is divided, so the one with its end checks the CRC.
      const auto* member = dynamic_cast<const CrcChecked*>(stored.source.get());
      if (in.get<bool>() && member != nullptr) member->check_now({});
      return stored_array(std::move(stored));
    }
    case ArrayTag::concatenation: {
      std::vector<Array> parts;
      for (auto left = in.get<std::size_t>(); left > 0; --left) parts.push_back(unpack_array(in));
      return concatenate(std::move(parts));
    }
    case ArrayTag::strided:
      return unpack_strided(in);
    case ArrayTag::take:
      return unpack_take(in);
    case ArrayTag::cast:
      return unpack_cast(in);
    case ArrayTag::capped:
      return unpack_capped(in);
    case ArrayTag::slabs:
      return unpack_slabs(in);
    case ArrayTag::read_ahead:
      return unpack_read_ahead(in);
    case ArrayTag::checked:
      return unpack_checked(in);
    case ArrayTag::absent:
      return make_array<Absent>(in.get<ArraySpec>());
    default:
      fail("a message from another process names an unknown kind of array.");
  }
}

}  // namespace shardwise
