#include "tools/sweep/outside_outputs.hpp"

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"

namespace shardwise::sweep {
namespace {

/// Empty if there is nothing to remove. It lacks the inode, so that a copy of a project resumes.
std::optional<std::string> version_of(const std::string& path) {
  const auto found = os::status(path);
  if (!found) return os::read_link(path);
  if (found->type == os::FileType::folder) return std::nullopt;  // A sample refuses it.
  const os::Identity& file = found->identity;
  return fmt::format("{}@{}.{:09}", file.size, file.modified_seconds, file.modified_nanoseconds);
}

void write_record(const std::string& path, bool is_running, Json::List left) {
  const Json record = Json::Object{{"running", is_running}, {"left", std::move(left)}};
  os::PendingFile(path).commit_text(record.dump_file());
}

[[noreturn]] void refuse_output(const std::string& path) {
  fail_on(ErrorKind::exists, path,
          "exists already, and as the check's output it would be removed before each sample.\n"
          "Move it, or to replace it, pass --overwrite.");
}

}  // namespace

OutsideOutputs::~OutsideOutputs() {
  if (is_claimed_) os::try_quietly([&] { adopt(); });
}

std::vector<std::string> OutsideOutputs::require_free() const {
  bool was_killed = false;
  std::set<std::string> left;
  if (auto text = os::read_file(record_)) {
    within(record_, "is damaged", [&] {
      const Json record = Json::parse(std::move(*text));
      was_killed = record.at("running").dump() == "true";
      for (const Json& version : record.at("left").as_list()) left.insert(version.as_string());
    });
  }
  std::vector<std::string> doubtful;
  for (const std::string& path : paths_) {
    const auto version = version_of(path);
    if (!version || left.contains(*version)) continue;
    if (!was_killed) refuse_output(path);
    doubtful.push_back(path);
  }
  return doubtful;
}

void OutsideOutputs::claim(bool overwrite) {
  if (is_claimed_ || paths_.empty()) return;
  for (const std::string& path : overwrite ? std::vector<std::string>() : require_free()) {
    const std::string aside = os::make_unique_folder(os::join(os::parent(record_), "replaced-"));
    try {
      os::rename(path, os::join(aside, os::file_name(path)));
    } catch (const Error&) {  // It is on another file system.
      os::remove_folder_if_empty(aside);
      refuse_output(path);
    }
  }
  write_record(record_, true, {});
  is_claimed_ = true;
}

void OutsideOutputs::adopt() const {
  if (paths_.empty()) return;
  Json::List left;
  for (const std::string& path : paths_) {
    if (const auto version = version_of(path)) left.emplace_back(*version);
  }
  write_record(record_, false, std::move(left));
}

}  // namespace shardwise::sweep
