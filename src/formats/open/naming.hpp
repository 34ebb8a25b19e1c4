#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

// What users write to choose and rename the arrays of a set.

namespace shardwise {

/// The positions of the names that a shell pattern matches. A pattern that is itself one of the
/// names, such as "h[0]", means that name alone.
class NameFinder {
 public:
  /// It refers to the names.
  explicit NameFinder(const std::vector<std::string>& names) : names_(names) {}

  [[nodiscard]] std::vector<std::size_t> find(const std::string& pattern);

 private:
  const std::vector<std::string>& names_;
  std::unordered_multimap<std::string_view, std::size_t> positions_;
};

/// Applies `Selection::rename` to each name.
void rename_all(std::vector<std::string>& names,
                const std::vector<std::pair<std::string, std::string>>& rules);

}  // namespace shardwise
