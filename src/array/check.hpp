#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include "array/array_impl.hpp"
#include "array/hashing.hpp"
#include "base/packing.hpp"

namespace shardwise {

inline constexpr std::string_view way_past_damage =
    "Restore it. To read it as it is, pass --no-verify (verify=False).";

/// Positions in the bytes of the whole array that was saved.
using SavedBytes = Range<struct SavedByteTag>;

/// What was recorded of some neighbouring shards when they were written.
struct Checksums {
  /// The file that records it.
  std::string file;
  /// Of the whole array that was saved.
  ArraySpec spec;
  /// Where the shards begin in its bytes.
  std::uint64_t origin = 0;
  /// Where each section begins, and then where the last ends. A section is what one checksum
  /// covers: a shard, or else the whole array.
  std::vector<std::uint64_t> cuts{};
  /// One for each section. If there is none, the one section is tested against `digest`.
  std::vector<Uint128> sums{};
  std::string digest{};

  /// The whole array as one section.
  static Checksums of_digest(std::string file, const ArraySpec& spec, std::string digest);
};

/// Tests each section of a stored array as soon as reads have covered it: in any order, from any
/// threads, and again on every later pass.
///
/// A block that one read covers is hashed from that read. Of any other, only the bytes that have
/// been read are counted, so scattered reads keep no data. When the count reaches the block's size,
/// the block is read once more, whole.
class Check {
 public:
  /// Blocks that reach outside `readable` are never hashed here.
  Check(Array stored, Checksums checksums, ElementRange readable);

  [[nodiscard]] const Array::Impl& stored() const { return stored_.impl(); }
  [[nodiscard]] SavedBytes bytes_of(ElementRange range) const;
  /// Those that `range` touches.
  [[nodiscard]] Checksums checksums_of(ElementRange range) const;
  [[nodiscard]] const std::string& file() const { return checksums_.file; }

  /// Takes pieces that were just read, which may overlap. Throws if one lies in a section that has
  /// failed.
  void account_for(std::span<const Piece> pieces, const Task& task) const;

  // For `DeferredChecks`.

  /// From now on a read does not throw for a section that has failed.
  void defer() const;
  void pack_findings(Packer& out) const;
  /// Takes what another process's check of the same file found.
  void merge_findings(Unpacker in) const;
  /// Reads what is still needed to test the sections that lie within `range` and end within `own`,
  /// and appends a complaint for each that fails. Returns how many elements those sections hold.
  std::uint64_t finish(ElementRange range, ElementRange own, std::vector<Error>& complaints,
                       const Task& task) const;

 private:
  enum class Verdict : std::uint8_t { none, sound, damaged };

  /// A section's bytes in one block, or some of them.
  struct Fragment {
    std::size_t section;
    SavedBytes bytes;
    /// Empty unless these are all of them.
    std::optional<Uint128> hash{};
  };

  /// A section of which some has been read.
  struct Tally {
    Uint128 sum = 0;
    std::uint64_t blocks_left = 0;
    /// For each block, how many bytes have been read, or `hashed`.
    std::vector<std::uint32_t> seen{};
  };

  [[nodiscard]] SavedBytes section(std::size_t index) const;
  [[nodiscard]] std::size_t section_at(std::uint64_t position) const;
  [[nodiscard]] SavedBytes block_of(std::size_t index, std::uint64_t position) const;
  [[nodiscard]] Error complaint(std::size_t index) const;
  void cut_and_hash(const Piece& piece, std::vector<Fragment>& fragments) const;
  void read_again(std::span<const Fragment> blocks, const Task& task) const;
  /// Returns the blocks that must be read again.
  std::vector<Fragment> record(std::span<const Fragment> fragments) const;

  // These need the lock.
  Tally& tally_of(std::size_t index) const;
  void judge(std::size_t index, Uint128 sum) const;

  Array stored_;
  Checksums checksums_;
  SavedBytes readable_;
  std::vector<Patch> to_canonical_;

  // Guarded by the class's fork-safe mutex.
  mutable std::vector<Verdict> verdicts_;
  /// For each section, null unless some of it has been read since it was last judged.
  mutable std::vector<std::unique_ptr<Tally>> tallies_;
  mutable bool is_deferred_;
};

/// The same array, whose reads throw `ErrorKind::damaged` once they have covered a shard that
/// disagrees with its checksum. So any view or cast on top of it is checked too.
Array checked(const Array& stored, Checksums checksums);

Array unpack_checked(Unpacker& in);

}  // namespace shardwise
