#include "tools/parity/run_rows.hpp"

#include <functional>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::size_t max_rows = std::size_t{1} << 31;

std::uint32_t hash_of(Label key) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(key.text));
}

}  // namespace

RowKey row_key(Label key) { return {std::string(key.text), key.type == Label::Type::number}; }

std::string shown(const RowKey& key) {
  const std::string quoted = excerpt(key.text);
  return key.is_number ? quoted.substr(1, quoted.size() - 2) : quoted;
}

RunRows::Row RunRows::operator[](std::size_t position) const {
  const Entry before = position == 0 ? Entry() : entries_[position - 1];
  const Entry& entry = entries_[position];
  const std::string_view labels = labels_;
  return {{entry.key_type, labels.substr(before.answer_end, entry.key_end - before.answer_end)},
          {entry.answer_type, labels.substr(entry.key_end, entry.answer_end - entry.key_end)},
          std::span(probs_).subspan(before.probs_end, entry.probs_end - before.probs_end)};
}

std::size_t RunRows::slot_of(Label key, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot slot = slots_[at];
    if (slot.number == 0 || (slot.hash == hash && (*this)[slot.number - 1].key == key)) return at;
  }
}

std::optional<std::size_t> RunRows::find(Label key) const {
  const std::size_t number = slots_[slot_of(key, hash_of(key))].number;
  return number == 0 ? std::nullopt : std::optional(number - 1);
}

void RunRows::grow_index() {
  if (size() == max_rows) fail("it is past the limit of {} rows.", max_rows);
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  for (const Slot slot : old) {
    // No row's key is absent, so this finds a free slot.
    if (slot.number != 0) slots_[slot_of({}, slot.hash)] = slot;
  }
}

bool RunRows::add(const Row& row) {
  if (2 * size() == slots_.size()) grow_index();
  const std::uint32_t hash = hash_of(row.key);
  Slot& slot = slots_[slot_of(row.key, hash)];
  if (slot.number != 0) return false;
  const std::size_t key_end = labels_.append(row.key.text).size();
  labels_.append(row.answer.text);
  probs_.insert(probs_.end(), row.probs.begin(), row.probs.end());
  entries_.push_back({key_end, labels_.size(), probs_.size(), row.key.type, row.answer.type});
  slot = {hash, static_cast<std::uint32_t>(size())};
  return true;
}

}  // namespace shardwise
