#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace shardwise::sweep {

/// The files beyond the sweep's own folders that are removed before each sample. A record in the
/// output folder tells those that a sample left from any that were put there by someone else.
class OutsideOutputs {
 public:
  OutsideOutputs(std::string record, std::set<std::string> paths)
      : record_(std::move(record)), paths_(std::move(paths)) {}
  OutsideOutputs(const OutsideOutputs&) = delete;
  OutsideOutputs& operator=(const OutsideOutputs&) = delete;
  /// After `claim`, records what is there.
  ~OutsideOutputs();

  /// Throws if there is a file that this sweep did not write. After a kill nothing tells who wrote
  /// a file, and those are returned.
  std::vector<std::string> require_free() const;
  /// Moves those aside. From now on, whatever appears is the sweep's.
  void claim(bool overwrite);
  /// Records the files that are there now as the sweep's.
  void adopt() const;

 private:
  std::string record_;
  std::set<std::string> paths_;
  bool is_claimed_ = false;
};

}  // namespace shardwise::sweep
