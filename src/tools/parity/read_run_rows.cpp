#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "tools/parity/json_cursor.hpp"
#include "tools/parity/run_rows.hpp"

namespace shardwise {
namespace {

using Type = JsonCursor::Type;

/// Whether the object that begins a file holds the rows, or is the first of JSON Lines. A row may
/// have a field "rows" of its own, and a run a field "key", so no one name settles it.
bool holds_rows(JsonCursor json) {
  bool has_rows = false;
  bool has_probs = false;
  try {
    std::string scratch;
    for (bool more = json.enter('}'); more; more = json.next('}')) {
      const std::string_view name = json.name(scratch);
      has_probs |= name == "probs";
      has_rows |= name == "rows";
      if (name == "rows" && json.peek() == Type::list) {
        JsonCursor inside = json;
        if (inside.enter(']') && inside.peek() == Type::object) return true;
      }
      json.skip();
    }
  } catch (const Error&) {
    // The real pass meets the same fault, and can say in which row.
  }
  return has_rows && !has_probs;
}

bool is_integer(std::string_view number) {
  return number.find_first_not_of("-0123456789") == std::string_view::npos;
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
  Reader(std::string_view text, const Task& task) : task_(task), json_(text) {}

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

  /// Which fields the row has shown so far.
  struct Seen {
    bool key = false;
    bool probs = false;
    bool answer = false;
    bool finite = false;
  };

  [[nodiscard]] std::string place() const {
    const std::string line = fmt::format("line {}", json_.line());
    if (!in_row_) {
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
    const Type type = json_.peek();
    if (type == Type::list) {
      json_.list([&] { read_row(); });
    } else if (type != Type::object) {
      json_.unexpected("an object or a list");
    } else if (holds_rows(json_)) {
      read_run();
    } else {
      while (!json_.at_end()) read_row();
    }
    if (!json_.at_end()) json_.unexpected("the end of the file");
  }

  void read_run() {
    bool has_rows = false;
    json_.object([&](std::string_view name) {
      if (name == "rows") {
        once(has_rows, name);
        if (json_.peek() != Type::list) json_.unexpected("a list for \"rows\"");
        json_.list([&] { read_row(); });
      } else if ((name == "backend" || name == "device") && json_.peek() == Type::string) {
        const std::string_view text = trim(json_.string(scratch_));
        (name == "backend" ? run_.backend : run_.device) =
            text.empty() ? std::nullopt : std::optional<std::string>(text);
      } else {
        json_.skip();
      }
    });
  }

  void read_row() {
    in_row_ = true;
    key_.type = answer_.type = Label::Type::absent;
    answer_.text.clear();
    probs_.clear();
    finite_ = true;
    if (json_.peek() != Type::object) json_.unexpected("an object");
    Seen seen;
    json_.object([&](std::string_view name) { read_field(name, seen); });

    if (!seen.key && !seen.probs && run_.size() == 0) {
      fail(
          R"(it has no "key" or "probs". A file is {{"rows": [...]}}, a list, or one row a line.)");
    }
    if (!seen.key) fail("\"key\" is missing.");
    if (!seen.probs) fail("\"probs\" is missing.");
    if (finite_ && probs_.empty()) fail("\"probs\" is empty, so there is nothing to compare.");
    if (!finite_) probs_.clear();
    if (!run_.add({key_.view(), answer_.view(), probs_})) {
      fail("the key is repeated: row {} has it too.", *run_.find(key_.view()) + 1);
    }
    in_row_ = false;
    if (run_.size() % 4096 == 0) {
      task_.checkpoint(json_.offset() - reported_);
      reported_ = json_.offset();
    }
  }

  void read_field(std::string_view name, Seen& seen) {
    if (name == "key") {
      once(seen.key, name);
      read_key();
    } else if (name == "probs") {
      once(seen.probs, name);
      read_probs();
    } else if (name == "argmax_key") {
      once(seen.answer, name);
      read_answer();
    } else if (name == "finite_h_sel") {
      once(seen.finite, name);
      if (take_null()) return;
      if (json_.peek() != Type::boolean) json_.unexpected("true or false for \"finite_h_sel\"");
      finite_ &= json_.boolean();
    } else {
      json_.skip();
    }
  }

  bool take_null() {
    if (json_.peek() != Type::null) return false;
    json_.skip();
    return true;
  }

  void read_key() {
    const Type type = json_.peek();
    const JsonCursor start = json_;
    if (type == Type::string) {
      key_.text = json_.string(scratch_);
      key_.type = Label::Type::string;
      return;
    }
    if (type == Type::number) key_.text = canonical(json_.number());
    if (type != Type::number || !is_integer(key_.text)) {
      start.unexpected("a string or a whole number for \"key\"");
    }
    key_.type = Label::Type::number;
  }

  /// Null and NaN are how writers say that there is none. Two of them must not count as agreeing.
  void read_answer() {
    if (take_null()) return;
    const Type type = json_.peek();
    if (type == Type::string) {
      answer_.text = json_.string(scratch_);
      answer_.type = Label::Type::string;
    } else if (type == Type::boolean) {
      answer_ = {Label::Type::boolean, json_.boolean() ? "true" : "false"};
    } else if (type != Type::number) {
      json_.unexpected("a string, a number or a boolean for \"argmax_key\"");
    } else if (const std::string_view number = json_.number(); number != "NaN") {
      answer_ = {Label::Type::number, canonical(number)};
    }
  }

  void read_probs() {
    if (take_null()) {
      finite_ = false;
      return;
    }
    if (json_.peek() != Type::list) json_.unexpected("a list or null for \"probs\"");
    json_.list([&] {
      if (json_.peek() == Type::number) {
        finite_ &= std::isfinite(probs_.emplace_back(number_value(json_.number())));
      } else if (take_null()) {
        finite_ = false;  // Strict writers put null for NaN.
      } else {
        json_.unexpected("a number in \"probs\"");
      }
    });
  }

  const Task& task_;
  JsonCursor json_;
  RunRows run_;
  std::size_t reported_ = 0;
  std::string scratch_;

  // The row that is being read.
  bool in_row_ = false;
  OwnedLabel key_;
  OwnedLabel answer_;
  std::vector<double> probs_;
  bool finite_ = true;
};

}  // namespace

RunRows read_run_rows(std::string bytes, const Task& task) {
  const std::string text = decode_text(std::move(bytes));
  return Reader(text, task).read();
}

}  // namespace shardwise
