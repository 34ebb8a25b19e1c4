#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/task.hpp"
#include "shardwise/parity.hpp"

namespace shardwise {

/// A key or an answer. Values of different JSON types are never equal, but 1 and 1.0 are.
struct Label {
  enum class Type : std::uint8_t { absent, string, number, boolean };

  Type type = Type::absent;
  std::string_view text{};

  friend bool operator==(const Label&, const Label&) = default;
};

RowKey row_key(Label key);
/// For a message: a number as it is, and a string in quotes.
std::string shown(const RowKey& key);

/// The rows of one run, packed end to end, with an index by key.
class RunRows {
 public:
  struct Row {
    Label key{};
    Label answer{};
    /// Empty if the row is not finite, and otherwise never.
    std::span<const double> probs{};
  };

  /// False, with nothing added, if the key is there already.
  [[nodiscard]] bool add(const Row& row);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// The views last until the next `add`.
  [[nodiscard]] Row operator[](std::size_t position) const;
  [[nodiscard]] std::optional<std::size_t> find(Label key) const;

  /// What the file says made it.
  std::optional<std::string> backend;
  std::optional<std::string> device;

 private:
  /// Each part begins where the one before it ends.
  struct Entry {
    std::size_t key_end = 0;
    std::size_t answer_end = 0;
    std::size_t probs_end = 0;
    Label::Type key_type = Label::Type::absent;
    Label::Type answer_type = Label::Type::absent;
  };

  /// Open addressing: a map of nodes would cost more than the parsing does.
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t number = 0;  ///< The row's position plus 1, or 0 if the slot is free.
  };

  /// The slot that has this key, or the free one where it belongs.
  [[nodiscard]] std::size_t slot_of(Label key, std::uint32_t hash) const;
  void grow_index();

  std::vector<Entry> entries_;
  std::string labels_;
  std::vector<double> probs_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);
};

/// Takes a file's bytes, in any encoding that `decode_text` knows: `{"rows": [...]}`, a bare list,
/// or JSON Lines. An error names the row and the line, and leaves the file to the caller.
RunRows read_run_rows(std::string bytes, const Task& task = {});

}  // namespace shardwise
