#include "tools/parity/run_rows.hpp"

#include <cmath>
#include <functional>
#include <utility>

#include "base/fail.hpp"
#include "base/json_reader.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::size_t max_rows = std::size_t{1} << 31;

std::uint32_t hash_of(Label key) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(key.text));
}

using Type = JsonToken::Type;

/// Whether the object that begins a file holds the rows, or is the first of JSON Lines. A row may
/// have a field "rows" of its own, and a run a field "key", so no one name settles it.
bool holds_rows(const std::string& text) {
  bool has_rows = false;
  bool has_probs = false;
  bool at_first_row = false;
  bool lists_objects = false;
  try {
    JsonReader(text).read([&](const JsonToken& token) {
      lists_objects = at_first_row && token.type == Type::object;
      const bool is_rows = token.depth == 1 && token.name == "rows";
      at_first_row = is_rows && token.type == Type::list;
      has_rows |= is_rows;
      has_probs |= token.depth == 1 && token.name == "probs";
      return !lists_objects;
    });
  } catch (const Error&) {
    // The real pass meets the same fault, and can say in which row.
  }
  return lists_objects || (has_rows && !has_probs);
}

/// One spelling for each value, so that 1.0, as pandas writes it, is 1.
std::string canonical(std::string_view number) {
  if (is_integer(number) && number != "-0") return std::string(number);
  const double value = number_value(number);
  if (std::abs(value) < 0x1p53 && value == std::trunc(value)) {
    return std::to_string(static_cast<std::int64_t>(value));
  }
  return fmt::format("{:.17e}", value);
}

class Reader {
 public:
  Reader(const std::string& text, const Task& task) : task_(task), text_(text), json_(text) {}

  RunRows read() && {
    if (json_.at_end()) fail("it is empty.");
    try {
      read_file();
    } catch (const Error& error) {
      fail("{}: {}", place(), error.what());
    }
    return std::move(run_);
  }

 private:
  struct OwnedLabel {
    Label::Type type = Label::Type::absent;
    std::string text;

    [[nodiscard]] Label view() const { return {type, text}; }
  };

  /// The row that is being read, but for its labels and numbers, whose memory is reused.
  struct RowState {
    bool has_key = false;
    bool has_probs = false;
    bool has_answer = false;
    bool has_finite = false;
    bool in_probs = false;
    bool finite = true;
  };

  [[nodiscard]] std::string place() const {
    const std::string line = fmt::format("line {}", json_.line());
    if (!row_) {
      return run_.size() == 0 ? line : fmt::format("after row {} ({})", run_.size(), line);
    }
    const std::string key = key_.type == Label::Type::absent
                                ? std::string()
                                : fmt::format("key {}, ", shown(row_key(key_.view())));
    return fmt::format("row {} ({}{})", run_.size() + 1, key, line);
  }

  /// Which of two values was meant cannot be known, and the wrong one might pass.
  static void once(bool& seen, std::string_view name) {
    if (std::exchange(seen, true)) fail("\"{}\" is given twice.", name);
  }

  void read_file() {
    const char first = text_[json_.offset()];
    if (first != '[' && first != '{') json_.unexpected("an object or a list");
    row_depth_ = first == '[' ? 1 : holds_rows(text_) ? 2 : 0;
    in_rows_ = row_depth_ < 2;
    do {
      json_.read([&](const JsonToken& token) {
        take(token);
        return true;
      });
    } while (row_depth_ == 0 && !json_.at_end());
    if (!json_.at_end()) json_.unexpected("the end of the file");
  }

  /// Tokens that match no case are within a field that we do not know.
  void take(const JsonToken& token) {
    if (row_) {
      if (token.depth == row_depth_) return finish_row(*row_);
      if (token.depth == row_depth_ + 1) return read_field(token, *row_);
      if (row_->in_probs) read_probability(token, *row_);
    } else if (in_rows_ && token.depth == row_depth_) {
      begin_row(token);
    } else if (token.depth == 1) {
      read_run_field(token);
    }
  }

  void read_run_field(const JsonToken& token) {
    in_rows_ = token.name == "rows";
    if (in_rows_) {
      once(has_rows_, token.name);
      if (token.type != Type::list) json_.unexpected("a list for \"rows\"");
    } else if ((token.name == "backend" || token.name == "device") && token.type == Type::string) {
      const std::string_view text = trim(token.text);
      (token.name == "backend" ? run_.backend : run_.device) =
          text.empty() ? std::nullopt : std::optional<std::string>(text);
    }
  }

  void begin_row(const JsonToken& token) {
    row_ = RowState{};
    key_.type = answer_.type = Label::Type::absent;
    answer_.text.clear();
    probs_.clear();
    if (token.type != Type::object) json_.unexpected("an object");
  }

  void finish_row(const RowState& row) {
    if (!row.has_key && !row.has_probs && run_.size() == 0) {
      fail(
          R"(it has no "key" or "probs". A file is {{"rows": [...]}}, a list, or one row a line.)");
    }
    if (!row.has_key) fail("\"key\" is missing.");
    if (!row.has_probs) fail("\"probs\" is missing.");
    if (row.finite && probs_.empty()) fail("\"probs\" is empty, so there is nothing to compare.");
    if (!row.finite) probs_.clear();
    if (!run_.add({key_.view(), answer_.view(), probs_})) {
      fail("the key is repeated: row {} has it too.", *run_.find(key_.view()) + 1);
    }
    row_.reset();
    if (run_.size() % 4096 == 0) {
      task_.checkpoint(json_.offset() - reported_);
      reported_ = json_.offset();
    }
  }

  void read_field(const JsonToken& token, RowState& row) {
    const bool is_null = token.type == Type::null;
    row.in_probs = token.name == "probs";
    if (row.in_probs) {
      once(row.has_probs, token.name);
      if (!is_null && token.type != Type::list) json_.unexpected("a list or null for \"probs\"");
      row.finite &= !is_null;
    } else if (token.name == "key") {
      once(row.has_key, token.name);
      read_key(token);
    } else if (token.name == "argmax_key") {
      once(row.has_answer, token.name);
      if (!is_null) read_answer(token);
    } else if (token.name == "finite_h_sel") {
      once(row.has_finite, token.name);
      if (!is_null && token.type != Type::boolean) {
        json_.unexpected("true or false for \"finite_h_sel\"");
      }
      row.finite &= token.text != "false";
    }
  }

  void read_key(const JsonToken& token) {
    const bool is_number = token.type == Type::number;
    key_.text = is_number ? canonical(token.text) : token.text;
    if (is_number ? !is_integer(key_.text) : token.type != Type::string) {
      json_.unexpected("a string or a whole number for \"key\"");
    }
    key_.type = is_number ? Label::Type::number : Label::Type::string;
  }

  /// NaN, like null, says that there is no answer. Two of them must not count as agreeing.
  void read_answer(const JsonToken& token) {
    if (token.type == Type::string || token.type == Type::boolean) {
      answer_.text = token.text;
      answer_.type = token.type == Type::string ? Label::Type::string : Label::Type::boolean;
    } else if (token.type != Type::number) {
      json_.unexpected("a string, a number or a boolean for \"argmax_key\"");
    } else if (token.text != "NaN") {
      answer_ = {Label::Type::number, canonical(token.text)};
    }
  }

  void read_probability(const JsonToken& token, RowState& row) {
    if (token.type == Type::number) {
      row.finite &= std::isfinite(probs_.emplace_back(number_value(token.text)));
    } else if (token.type == Type::null) {
      row.finite = false;  // Strict writers put null for NaN.
    } else {
      json_.unexpected("a number in \"probs\"");
    }
  }

  const Task& task_;
  const std::string& text_;
  JsonReader json_;
  RunRows run_;
  std::size_t reported_ = 0;
  /// 0 in JSON Lines, 1 in a bare list, and 2 in {"rows": [...]}.
  std::size_t row_depth_ = 0;
  bool has_rows_ = false;
  bool in_rows_ = false;

  std::optional<RowState> row_;
  OwnedLabel key_;
  OwnedLabel answer_;
  std::vector<double> probs_;
};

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

RunRows read_run_rows(std::string bytes, const Task& task) {
  std::string text = decode_text(std::move(bytes));
  unescape_lone_surrogates(text);
  return Reader(text, task).read();
}

}  // namespace shardwise
