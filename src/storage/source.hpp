#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace shardwise {

class Packer;

struct ByteRequest {
  std::uint64_t offset = 0;
  std::span<std::byte> out;
};

/// Bytes of a known size that any thread may read at any offset.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// As the user would write it.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  /// True if reaching an offset costs as much as reading up to it.
  [[nodiscard]] virtual bool sequential() const { return false; }
  /// True if each read waits for a network, so that few, large and concurrent ones pay.
  [[nodiscard]] virtual bool remote() const { return false; }
  /// Fills every request exactly, or throws. The requests lie within `size()`. They come in one
  /// batch so that a file is opened once for all of them.
  virtual void read(std::span<const ByteRequest> requests) const = 0;
  /// Writes what another process needs to read the same bytes, or throws.
  virtual void pack(Packer& out) const;

  void read_at(std::uint64_t offset, std::span<std::byte> out) const;
  /// For parsers: this one checks the range, and says that the source is cut short.
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::uint64_t length) const;
};

}  // namespace shardwise
