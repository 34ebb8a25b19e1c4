#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "tools/sweep/cohort.hpp"

// An output folder is passed around, so what a sweep records has hashes in place of secrets.

namespace shardwise::sweep {

/// 16 hex digits.
std::string hash_of(std::string_view text);

/// A name that has an address loses its password and query, and gains the hash of the whole. Any
/// other is unchanged, and so is one that has been through here.
std::string concealed_name(const std::string& name);

/// Those of addresses, and the values of a cohort's variables.
class Secrets {
 public:
  explicit Secrets(const Cohort& cohort);

  /// With $NAME for the value of a variable.
  [[nodiscard]] std::string removed_from(std::string_view text) const;
  [[nodiscard]] bool are_in(std::string_view text) const { return removed_from(text) != text; }
  /// Each text in it that loses a secret gains a hash, so that a change can still be told.
  [[nodiscard]] Json concealed(const Json& value) const;

 private:
  struct Value {
    std::string text;
    std::string variable;
  };

  /// The longest first, since one may hold another.
  std::vector<Value> values_;
};

/// With its cases' names and parameters fit to show. Its steps are the same.
Cohort concealed(Cohort cohort);

}  // namespace shardwise::sweep
