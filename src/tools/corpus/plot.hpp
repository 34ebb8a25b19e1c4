#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/publication.hpp"
#include "shardwise/corpus.hpp"

namespace shardwise::corpus {

/// `plot` in two steps, so that a bad or taken name is refused before there is a corpus to draw.
class Picture {
 public:
  Picture(const std::string& path, bool overwrite);

  /// Writes the file. With no `rows`, it chooses some. Returns those drawn.
  std::vector<std::uint64_t> draw(const Corpus& corpus, std::vector<std::uint64_t> rows = {});

 private:
  os::PendingFile file_;
};

}  // namespace shardwise::corpus
