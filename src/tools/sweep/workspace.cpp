#include "tools/sweep/workspace.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "array/stored.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/text.hpp"
#include "shardwise/device.hpp"
#include "shardwise/digest.hpp"
#include "storage/file_source.hpp"
#include "tools/sweep/cohort.hpp"
#include "tools/sweep/runner.hpp"
#include "tools/sweep/secrets.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::uint64_t format_version = 2;
constexpr std::string_view order_key = "order of the cases";

std::optional<std::string> change_in(const std::string& what, const Json& before, const Json& now) {
  if (before.dump() == now.dump()) return std::nullopt;
  // Two long commands may differ only past the end of an excerpt.
  const auto* old_items = before.get_if<Json::List>();
  const auto* items = now.get_if<Json::List>();
  if (old_items != nullptr && items != nullptr && old_items->size() == items->size()) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      const std::string item = fmt::format("item {} of {}", i + 1, what);
      if (auto change = change_in(item, (*old_items)[i], (*items)[i])) return change;
    }
  }
  const auto* old_members = before.get_if<Json::Object>();
  const auto* members = now.get_if<Json::Object>();
  if (old_members == nullptr || members == nullptr) {
    return fmt::format("{} was {}, and is now {}", what, excerpt(before.dump()),
                       excerpt(now.dump()));
  }
  std::map<std::string_view, const Json*> unseen;
  for (const auto& [key, value] : *old_members) unseen[key] = &value;
  const auto within = [&](std::string_view key) {
    if (what.empty()) return fmt::format("the {}", key);
    // An excerpt of a long path would lack the file's name.
    return fmt::format("{} in {}", what == "the inputs" ? printable(key) : excerpt(key), what);
  };
  for (const auto& [key, value] : *members) {
    const auto old = unseen.extract(key);
    if (!old) return within(key) + " is new";
    if (auto change = change_in(within(key), *old.mapped(), value)) {
      return what == "the environment" ? within(key) + " has changed" : change;
    }
  }
  if (!unseen.empty()) return within(unseen.begin()->first) + " is gone";
  return std::nullopt;
}

std::vector<std::string> case_names(const Json& manifest) {
  std::vector<std::string> names;
  for (const Json& name : manifest.at(order_key).as_list()) names.push_back(name.as_string());
  return names;
}

/// From format 1 to this one.
Json with_hashes(const Json& manifest, const Secrets& secrets) {
  Json::Object members = manifest.as_object();
  for (auto& [key, value] : members) {
    if (key == "format") {
      value = format_version;
    } else if (key == "settings" || key == "cases") {
      value = secrets.concealed(value);
    } else if (key == order_key) {
      std::vector<std::string> names = case_names(manifest);
      std::ranges::transform(names, names.begin(), concealed_name);
      value = names;
    } else if (key == "environment") {
      Json::Object variables = value.as_object();
      for (auto& [name, held] : variables) {
        if (const auto* text = held.get_if<std::string>()) held = hash_of(name + '=' + *text);
      }
      value = std::move(variables);
    }
  }
  return members;
}

/// All that makes a cohort what it is, with hashes for its secrets. `inputs` has the digest of each
/// by its path.
Json describe_cohort(const Cohort& cohort, const std::string& executable_digest,
                     Json::Object inputs) {
  Json::Object environment;
  for (const std::string& name : cohort.environment) {
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): none is set
    environment.emplace_back(name, value == nullptr ? Json() : Json(value));
  }
  Json::Object cases;
  Json::List order;
  for (const Case& one : cohort.cases) {
    cases.emplace_back(one.name, one.params);
    order.emplace_back(one.name);
  }
  const Json manifest =
      Json::Object{{"format", format_version},
                   {"workload", cohort.workload},
                   {"executable", executable_digest},
                   {"inputs", std::move(inputs)},
                   {"environment", std::move(environment)},
                   {"device", Json::Object{{"name", cohort.device}, {"host", Device().name()}}},
                   {"metric", cohort.metric},
                   {"protocol", protocol_json(cohort.protocol)},
                   {"settings", cohort.settings},
                   {"cases", std::move(cases)},
                   {std::string(order_key), std::move(order)}};
  return with_hashes(Json::parse(manifest.dump()), Secrets(cohort));  // As it will be read back.
}

/// Whether it is of format 1, which held secrets as they are. Throws unless it has a known format.
bool has_plain_secrets(const Json& manifest) {
  const std::uint64_t format = manifest.at("format").as_unsigned();
  if (format == 0 || format > format_version) {
    fail("it has format {}, and this version reads 1 to {}.", format, format_version);
  }
  return format == 1;
}

/// The first thing in which a stored manifest differs from the cohort's, as a clause.
std::optional<std::string> first_change(const Json& stored, const Json& now, const Cohort& cohort) {
  return change_in("", has_plain_secrets(stored) ? with_hashes(stored, Secrets(cohort)) : stored,
                   now);
}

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

constexpr std::string_view manifest_file = "manifest.json";
constexpr std::string_view frozen_folder = "frozen";
constexpr std::string_view cases_folder = "cases";
constexpr std::string_view shared_folder = "shared";
constexpr std::string_view lock_file = "cohort.lock";
constexpr std::string_view outputs_file = "check-outputs.json";
constexpr std::uint32_t owner_may_write = 0200;

std::string local_folder(const std::string& folder) {
  if (folder.empty()) fail("the output folder's name is empty.");
  os::require_local(folder);
  return os::absolute(folder);
}

/// Judged by the text alone: links are not followed.
bool is_within(const std::string& path, const std::string& folder) {
  return path.starts_with(folder + '/') && path.find("/..", folder.size()) == std::string::npos;
}

/// Enough of a name to know it by, in characters that mean nothing to a path or a shell.
std::string slug(std::string_view name) {
  std::string text(name.substr(0, 40));
  for (char& c : text) {
    const bool is_plain =
        (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (!is_plain && c != '-') c = '_';
  }
  return text;
}

std::string digest_of_file(const std::string& path) {
  const auto source = OpenFile(path, "").lasting();
  return digest(stored_array({source, {{Scalar::uint8}, {source->size()}}}));
}

/// Not under TMPDIR, which schedulers and test runners set differently for each job.
std::string shared_lock_of(const std::string& device) {
  const char* chosen = std::getenv("SHARDWISE_LOCK_DIR");  // NOLINT(concurrency-mt-unsafe)
  const std::string folder = chosen != nullptr && *chosen != '\0' ? os::absolute(chosen) : "/tmp";
  os::make_folders(folder);
  return os::join(folder, fmt::format("shardwise-device-{}.lock", slug(device)));
}

}  // namespace

OutsideOutputs::~OutsideOutputs() {
  if (is_claimed_) os::try_quietly([&] { record_as_ours(); });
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

void OutsideOutputs::record_as_ours() const {
  if (paths_.empty()) return;
  Json::List left;
  for (const std::string& path : paths_) {
    if (const auto version = version_of(path)) left.emplace_back(*version);
  }
  write_record(record_, false, std::move(left));
}

Workspace::Workspace(const std::string& folder, const Cohort& cohort, bool overwrite,
                     const Execution& execution)
    : cohort_(cohort),
      folder_(local_folder(folder)),
      overwrite_(overwrite),
      lock_(path_of(lock_file), os::Lock::Kind::lasting),
      outputs_(path_of(outputs_file), outside_outputs()) {
  const std::string executable =
      cohort.freeze ? digest_of_file(cohort.executable) : pin(cohort.executable);
  Json::Object inputs;
  for (const std::string& path : cohort.inputs) inputs.emplace_back(path, pin(path));
  const Json manifest = describe_cohort(cohort, executable, std::move(inputs));

  // A refusal leaves nothing behind in a folder that no sweep has had.
  if (!os::status(path_of(lock_file))) std::ignore = inspect_folder(folder, manifest);
  os::make_folders(folder_);
  // If a sweep was killed just as it started a program, that child holds the lock for a moment.
  for (auto pause = std::chrono::milliseconds(1); !lock_.try_take(); pause *= 2) {
    std::this_thread::sleep_for(pause);
    if (pause.count() < 512) continue;
    fail_on(ErrorKind::io, folder,
            "is in use by another sweep.\nWait for it, or choose another --output.{}",
            lock_.advice());
  }
  if (const Contents contents = inspect_folder(folder, manifest); !contents.is_this_cohort) {
    os::announce_commit(execution);
    remove_old_results(contents);
    os::PendingFile(path_of(manifest_file)).commit_text(manifest.dump_file());
  } else if (contents.manifest && has_plain_secrets(*contents.manifest)) {
    upgrade(manifest);
  }
  if (cohort.freeze) {
    freeze(executable);
    pinned_.push_back({paths().executable, os::File::open(paths().executable).status().identity});
  }
  os::make_folders(paths().shared);
  os::try_symlink(shared_lock_of(cohort.device), path_of("device.lock"));
}

std::set<std::string> Workspace::outside_outputs() const {
  std::set<std::string> found;
  for (std::size_t who = 0; who < cohort_.cases.size(); ++who) {
    if (!cohort_.cases[who].steps) continue;
    const Paths own = paths(who);
    for (const std::string& output : cohort_.cases[who].steps(own).outputs) {
      if (!is_within(output, own.own) && !is_within(output, own.shared)) {
        // "{dir}/../x" must be found before that folder is made.
        std::error_code error;
        const auto folder = std::filesystem::weakly_canonical(os::parent(output), error);
        found.insert(error ? output : os::join(folder.string(), os::file_name(output)));
      }
    }
  }
  return found;
}

std::vector<std::string> Workspace::result_files() const {
  std::vector<std::string> files;
  for (const auto name : {journal_file, json_file, csv_file, page_file}) {
    files.push_back(path_of(name));
  }
  for (const std::string& name : cohort_.reports) files.push_back(path_of(name));
  return files;
}

Workspace::Contents Workspace::inspect_folder(const std::string& shown,
                                              const Json& manifest) const {
  constexpr std::string_view advice =
      "Choose another --output, or to replace it, pass --overwrite.";
  if (auto text = os::read_file(path_of(manifest_file))) {
    Json stored;
    std::optional<std::string> change;
    try {
      stored = Json::parse(std::move(*text));
      change = first_change(stored, manifest, cohort_);
      case_names(stored);
    } catch (const Error& error) {
      if (overwrite_) return {};
      fail_on(ErrorKind::exists, path_of(manifest_file), "is not a sweep's manifest: {}\n{}",
              error.what(), advice);
    }
    if (!change || overwrite_) return {std::move(stored), !change};
    fail_on(ErrorKind::exists, shown, "holds another cohort: {}.\nTo resume it, undo that. {}",
            *change, advice);
  }
  if (overwrite_) return {};
  // They would be replaced, or read as this cohort's.
  std::vector<std::string> needed = result_files();
  needed.insert(needed.end(), {path_of(outputs_file), paths().shared});
  if (cohort_.freeze) needed.push_back(paths().executable);
  for (std::size_t who = 0; who < cohort_.cases.size(); ++who) needed.push_back(paths(who).own);
  for (const std::string& path : needed) {
    if (!os::status(path) && !os::read_link(path)) continue;
    fail_on(ErrorKind::exists, path, "exists already, and the folder has no {}.\n{}", manifest_file,
            advice);
  }
  outputs_.require_free();
  return {};
}

void Workspace::remove_old_results(const Contents& contents) {
  // Emptied and not removed, so that the new ones get their permissions.
  for (const std::string& path : result_files()) {
    if (os::status(path) || os::read_link(path)) os::PendingFile(path).commit_text("");
  }
  os::remove_file(path_of(outputs_file));
  if (!contents.manifest) return;

  std::vector<std::string> folders{paths().shared};
  for (const std::string& name : case_names(*contents.manifest)) {
    folders.push_back(folder_of(folders.size() - 1, name));
  }
  for (const std::string& folder : folders) {
    for (const std::string_view log : log_files) os::remove_file(os::join(folder, log));
    os::remove_folder_if_empty(folder);
  }
  os::remove_folder_if_empty(path_of(cases_folder));
  // Nothing tells what its programs wrote from what a user added, so the rest is not removed.
  for (const std::string_view name : {cases_folder, shared_folder}) {
    if (!cohort_.reuses_files || !os::status(path_of(name))) continue;
    if (!set_aside_) set_aside_ = os::make_unique_folder(path_of("replaced-"));
    os::rename(path_of(name), os::join(*set_aside_, name));
  }
  os::sync_folder(folder_);
}

void Workspace::upgrade(const Json& manifest) const {
  bool has_sampled = false;
  for (std::size_t who = 0; who < cohort_.cases.size(); ++who) {
    const std::string own = paths(who).own;
    const std::string old = folder_of(who, cohort_.cases[who].name);
    if (old != own && os::status(old)) {
      os::rename(old, own);
      os::sync_folder(path_of(cases_folder));
    }
    has_sampled = has_sampled || os::status(os::join(own, sample_log));
  }
  if (has_sampled) outputs_.record_as_ours();  // That release kept no record of them.
  os::PendingFile(path_of(manifest_file)).commit_text(manifest.dump_file());
}

std::string Workspace::pin(const std::string& path) {
  pinned_.push_back({path, os::File::open(path).status().identity});
  return digest_of_file(path);
}

void Workspace::freeze(const std::string& digest) const {
  const std::string frozen = paths().executable;
  os::PendingFile::clear_leftovers(os::parent(frozen));
  if (os::status(frozen) && digest_of_file(frozen) == digest) return;
  os::remove_file(frozen);  // The copy is to have the program's permissions, and not this one's.
  os::PendingFile copy(frozen);
  const os::File from = os::File::open(cohort_.executable);
  os::File to = os::File::create(copy.staged());
  os::Permissions permissions = os::permissions_of(from);
  permissions.mode |= owner_may_write;
  permissions.owner = os::permissions_of(to).owner;
  os::give(to, permissions);
  std::vector<std::byte> block(MiB);
  for (std::uint64_t at = 0, got = 0; (got = from.read_at(at, block)) > 0; at += got) {
    to.write_at(at, std::span(block).first(got));
  }
  to.make_executable();
  to.close();
  if (digest_of_file(copy.staged()) != digest) {
    fail_on(ErrorKind::io, cohort_.executable, "changed while it was copied.");
  }
  copy.commit();
}

std::string Workspace::path_of(std::string_view name) const { return os::join(folder_, name); }

Paths Workspace::paths() const {
  return {cohort_.freeze ? os::join(path_of(frozen_folder), os::file_name(cohort_.executable))
                         : cohort_.executable,
          path_of(shared_folder)};
}

Paths Workspace::paths(std::size_t who) const {
  Paths all = paths();
  all.own = folder_of(who, concealed_name(cohort_.cases.at(who).name));
  return all;
}

std::string Workspace::folder_of(std::size_t who, std::string_view name) const {
  return path_of(fmt::format("{}/{:03}-{}", cases_folder, who, slug(name)));
}

void Workspace::require_unchanged() const {
  for (const auto& [path, identity] : pinned_) {
    if (const auto now = os::status(path); now && now->identity == identity) continue;
    fail_on(ErrorKind::io, path,
            "changed during the sweep, so the last sample was not kept.\nPut it back and run the "
            "sweep again, or choose another --output.");
  }
}

std::shared_ptr<void> Workspace::lock_device(const std::function<void()>& waiting) const {
  // Through the link, which a user may have pointed at a lock that other tools take too.
  const std::string path =
      os::read_link(path_of("device.lock")).value_or(shared_lock_of(cohort_.device));
  auto lock = std::make_shared<os::Lock>(path.starts_with('/') ? path : path_of(path),
                                         os::Lock::Kind::shared);
  while (!lock->try_take()) {
    waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

}  // namespace shardwise::sweep
