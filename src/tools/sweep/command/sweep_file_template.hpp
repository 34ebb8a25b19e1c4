#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "tools/sweep/cohort.hpp"

namespace shardwise::sweep {

/// Fills in `{name}` placeholders, in one pass: a value is never searched for more of them. `key`
/// says where in the file a text stands, for errors.
class Filler {
 public:
  /// `params` must outlive it. It throws rather than produce more than `room` bytes in all.
  Filler(const Json::Object& params, Paths paths, std::uint64_t room)
      : params_(params), paths_(std::move(paths)), room_(room) {}

  /// One argument, or a path.
  std::string word(std::string_view text, std::string_view key);
  /// A list that is a whole argument becomes as many arguments as it has items.
  Argv words(const Argv& texts, std::string_view key);
  /// Of a file, which may hold a list.
  std::string content(std::string_view text, std::string_view key);

  [[nodiscard]] std::uint64_t room() const { return room_; }

 private:
  std::string fill(std::string_view text, std::string_view key, bool takes_lists);
  [[nodiscard]] const Json* find(std::string_view name) const;
  std::string spend(std::string text);

  const Json::Object& params_;
  Paths paths_;
  std::uint64_t room_;
};

/// The parameters that the text asks for, which `dir` and `shared` are not.
std::set<std::string> placeholders_in(std::string_view text, std::string_view key);

}  // namespace shardwise::sweep
