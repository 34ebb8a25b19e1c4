#include "shardwise/writer.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "base/fail.hpp"
#include "base/json_reader.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/shard_names.hpp"
#include "verbs/archive_writer.hpp"
#include "verbs/set_writer.hpp"
#include "verbs/shard_writer.hpp"
#include "verbs/writer/appender.hpp"
#include "verbs/writer/finish.hpp"

namespace shardwise {
namespace {

/// A writer may outlive a change of the current folder.
std::string writers_folder(const std::string& folder, const WriterOptions& options) {
  if (options.append && options.overwrite) fail("append and overwrite exclude each other.");
  if (options.shard_bytes == 0) fail("shard_bytes must be at least 1.");
  if (folder.empty()) fail("the folder's name is empty.");
  os::require_local(folder);
  if (names_one_file(folder)) {
    fail_on(folder, "is the name of a file, and a Writer makes a folder.\nEnd it with a slash.");
  }
  return os::absolute(folder);
}

/// The names of a writer's arrays in a folder. The folder's own array has the empty one.
std::vector<std::string> saved_names(const std::string& root) {
  std::vector<std::string> names = named_arrays(root);
  if (!published_files(root).empty()) names.insert(names.begin(), std::string());
  return names;
}

void require_no_model(const std::string& root) {
  for (const std::string& name : os::list_files(root)) {
    if (!decides_layout(name)) continue;
    fail_on(ErrorKind::exists, os::join(root, name),
            "would hide a Writer's rows from loads of its folder.\nWrite to another folder, or "
            "move that file away.");
  }
}

/// As Python writes it: a best loss so far may well be Infinity.
void require_json(std::string state) {
  within("the state", "is refused", [&] {
    if (!is_utf8(state)) fail("it is not UTF-8.");
    unescape_lone_surrogates(state);
    JsonReader reader(state);
    reader.read([](const JsonToken& /*token*/) { return true; });
    if (!reader.at_end()) reader.unexpected("the end");
  });
}

std::string describe_rows(const ArraySpec& spec) {
  return fmt::format("{} rows of shape {}", spec.dtype.name(),
                     format_shape({spec.shape.begin() + 1, spec.shape.end()}));
}

std::string describe_names(const std::vector<std::string>& names) {
  return names.front().empty() ? "one array with no name" : list_excerpts(names, 10);
}

}  // namespace

class Writer::Impl {
 public:
  Impl(const std::string& folder, const WriterOptions& options)
      : growth_{writers_folder(folder, options), os::unique_token()},
        shard_bytes_(options.shard_bytes),
        overwrite_(options.overwrite) {
    const std::string& root = growth_.root;
    lock_.emplace(root, os::Publication::Unclosed::allow);
    finish_writing(*lock_, options.execution);
    try {
      begin(options);
    } catch (...) {
      os::try_quietly([&] { os::Journal::remove(os::rows_folder(root)); });
      throw;
    }
  }

  [[nodiscard]] std::uint64_t rows() const noexcept {
    return growth_.arrays.empty() ? 0 : growth_.arrays.front().manifest.spec.rows();
  }
  [[nodiscard]] const std::string& state() const noexcept { return growth_.state; }

  void append(const ArraySet& batch, const Execution& execution) {
    require_usable();
    std::vector<std::string> names = batch.is_named() ? batch.names() : std::vector{std::string()};
    const std::vector<Array> arrays = batch.arrays({1});
    require_rows_together(batch, arrays);
    if (growth_.arrays.empty()) define(names, arrays);
    const std::vector<const Array*> ordered = in_own_order(names, arrays);
    unless_it_breaks([&] {
      if (appenders_.empty()) start(execution);
      is_dirty_ = true;
      os::as_task(execution, "writing", [&](const Task& task) {
        for (std::size_t i = 0; i < ordered.size(); ++i) appenders_[i].append(*ordered[i], task);
      });
    });
  }

  void commit(std::string state) {
    require_usable();
    const bool is_new_state = state != growth_.state;
    if (is_new_state) require_json(state);
    if (!is_dirty_ && !is_new_state) return;
    unless_it_breaks([&] {
      growth_.state = std::move(state);
      std::vector<std::size_t> firsts;
      firsts.reserve(appenders_.size());
      for (Appender& appender : appenders_) firsts.push_back(appender.flush());
      if (!journal_) open_journal();
      const bool is_summary = journal_->wants_summary();
      if (is_summary) {  // So that readers can name an array by its subfolder from now on.
        for (const GrowingArray& array : growth_.arrays)
          os::make_folders(growth_.home_of(array.name));
      }
      journal_->commit(is_summary ? growth_.summary() : growth_.change(firsts, is_new_state));
      is_dirty_ = false;
    });
  }

  /// The lock goes whatever happens. If this fails, the next writer finishes it.
  void finish(const Execution& execution) {
    if (!lock_) return;
    try {
      finish_writing(*lock_, execution);
    } catch (...) {
      lock_.reset();
      throw;
    }
    lock_.reset();
  }

  [[nodiscard]] bool is_open() const { return lock_.has_value(); }

 private:
  void require_usable() const {
    if (!lock_) fail_on("the Writer of " + growth_.root, "is closed.");
    if (!is_broken_) return;
    fail_on(ErrorKind::io, growth_.root,
            "takes no more from this Writer, since a write has failed or was interrupted.\nClose "
            "it, and go on from the last commit with a new one (append=True).");
  }

  /// Work that stops half-way leaves the arrays with different rows, or a sync in doubt.
  template <class Work>
  void unless_it_breaks(Work work) {
    is_broken_ = true;
    work();
    is_broken_ = false;
  }

  void begin(const WriterOptions& options) {
    const std::string& root = growth_.root;
    require_no_model(root);
    const std::vector<std::string> names = saved_names(root);
    const auto lone_state = os::read_file(os::join(root, lone_state_name));
    const bool has_been_written = !names.empty() || lone_state;
    if (has_been_written && !options.append && !options.overwrite) {
      fail_on(ErrorKind::exists, root,
              "has been written to already.\nTo go on from there, pass append=True. To replace "
              "what it holds, pass overwrite=True.");
    }
    for (const std::string& name : names) reserve(name, [] {});
    if (options.overwrite) {
      growth_.replaced = names;
      is_dirty_ = has_been_written;
    } else if (names.empty()) {
      growth_.state = lone_state.value_or(growth_.state);
    } else {
      take_up(names);
      start(options.execution);
    }
  }

  /// Keeps other writers out of an array's folder, if it passes `inspect` while none is there.
  template <class Inspect>
  void reserve(const std::string& name, Inspect inspect) const {
    if (name.empty()) return inspect();
    const std::string home = growth_.home_of(name);
    // Readers find the journal in the folder above the one that they name.
    if (os::read_link(home)) {
      fail_on(home,
              "is a symbolic link, where an array's folder is to go.\nLink all of {} instead.",
              growth_.root);
    }
    if (const auto found = os::status(home); found && found->type != os::FileType::folder)
      fail_on(ErrorKind::exists, home, "is a file, where an array's folder is to go.");
    const os::Publication own(*lock_, name);
    inspect();
    lock_->reserve(name);
    if (const auto limit = os::permissions_of(home))
      os::narrow_to(os::rows_folder(growth_.root), *limit);
  }

  void take_up(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const std::string home = growth_.home_of(name);
      auto manifest = manifest_in(home);
      if (!manifest) {
        fail_on(
            home,
            "has shards but no {}, so it cannot be extended.\nFirst run: shardwise reshard {} {} "
            "--overwrite",
            manifest_name, shell_path(home), shell_path(home));
      }
      if (manifest->spec.shape.empty()) fail_on(home, "holds a 0-d array, which has no rows.");
      if (name.empty() && !manifest->array_name.empty() &&
          os::is_same_file(os::join(os::join(home, ".."), manifest->array_name), home)) {
        fail_on(home, "is one of several arrays that grow together.\nOpen a Writer on {}.",
                os::folder_above(home));
      }
      const std::string own_state = manifest->state.value_or(std::string(empty_state));
      if (!growth_.arrays.empty() && (manifest->spec.rows() != rows() || own_state != state())) {
        fail_on(home, "has {} or a state that {} has not, so they cannot grow together.",
                format_count(manifest->spec.rows(), "row"), growth_.home_of(names.front()));
      }
      growth_.state = own_state;
      const std::size_t kept = manifest->files.size();
      std::string digest = manifest->digest;
      growth_.arrays.push_back({name, std::move(*manifest), kept, std::move(digest)});
      if (name.empty()) return;
    }
  }

  static void require_rows_together(const ArraySet& batch, const std::vector<Array>& arrays) {
    if (arrays.empty()) fail("the batch has no arrays.");
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const std::string what = batch.is_named() ? excerpt(batch.names()[i]) : "the batch";
      const ArraySpec& spec = arrays[i].spec();
      if (batch.is_named() && !is_array_name(batch.names()[i])) {
        fail(
            "{} cannot name an array, which gets a folder of that name. It must have 1 to 200 "
            "bytes, no slash or control character, and no dot at the start.",
            what);
      }
      if (spec.shape.empty())
        fail("{} has shape (), and so no rows. For one row, give it the shape (1,).", what);
      if (spec.rows() != arrays.front().spec().rows()) {
        fail("{} has {}, but {} has {}. The arrays of a batch must have as many.", what,
             format_count(spec.rows(), "row"), excerpt(batch.names().front()),
             arrays.front().spec().rows());
      }
    }
  }

  /// From the first batch.
  void define(const std::vector<std::string>& names, const std::vector<Array>& arrays) {
    std::vector<GrowingArray> defined;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::string home = growth_.home_of(names[i]);
      ArraySpec spec = arrays[i].spec();
      spec.shape.front() = 0;
      GrowingArray& array = defined.emplace_back(GrowingArray{names[i], {{}, spec}});
      array.manifest.cuts = {0};
      reserve(names[i], [&] {
        if (!overwrite_ && !replaced_files(home).empty()) {
          fail_on(ErrorKind::exists, home,
                  "exists already, with shards that no Writer of {} made.\nMove them away, or use "
                  "another name.",
                  growth_.root);
        }
        find_hidden_arrays(home, spec, overwrite_);
        if (names[i].empty()) return;
        if (const auto old = manifest_in(home)) array.old_digest = old->digest;
      });
    }
    growth_.arrays = std::move(defined);
    journal_.reset();  // Its next entry must be a summary, which has the arrays' types.
  }

  [[nodiscard]] std::vector<const Array*> in_own_order(const std::vector<std::string>& names,
                                                       const std::vector<Array>& arrays) const {
    std::vector<const Array*> ordered;
    for (const GrowingArray& own : growth_.arrays) {
      const auto found = std::ranges::find(names, own.name);
      if (found == names.end() || names.size() != growth_.arrays.size()) {
        std::vector<std::string> held(growth_.arrays.size());
        std::ranges::transform(growth_.arrays, held.begin(), &GrowingArray::name);
        fail_on(growth_.root, "holds {}, but the batch has {}.", describe_names(held),
                describe_names(names));
      }
      const Array& array = arrays[static_cast<std::size_t>(found - names.begin())];
      const ArraySpec& given = array.spec();
      const ArraySpec& wanted = own.manifest.spec;
      if (given.dtype != wanted.dtype || !std::ranges::equal(std::span(given.shape).subspan(1),
                                                             std::span(wanted.shape).subspan(1))) {
        fail_on(growth_.home_of(own.name), "holds {}, but the batch has {}.", describe_rows(wanted),
                describe_rows(given));
      }
      ordered.push_back(&array);
    }
    return ordered;
  }

  /// New rows are open to nobody who may not read those that they extend or replace.
  void open_journal() {
    std::vector<std::string> names = growth_.replaced;
    for (const GrowingArray& array : growth_.arrays) names.push_back(array.name);
    std::optional<os::Permissions> common;
    for (const std::string& name : names) {
      const std::string home = growth_.home_of(name);
      if (!os::status(home)) continue;
      for (const std::string& file : published_files(home)) {
        if (const auto old = os::permissions_of(os::join(home, file)))
          common = common ? os::narrowest(*common, *old) : *old;
      }
    }
    journal_.emplace(os::rows_folder(growth_.root), common);
  }

  void start(const Execution& execution) {
    open_journal();
    for (std::size_t i = 0; i < growth_.arrays.size(); ++i)
      appenders_.emplace_back(growth_, i, *journal_, shard_bytes_, execution);
  }

  Growth growth_;
  std::uint64_t shard_bytes_;
  bool overwrite_;
  /// Empty once it is closed.
  std::optional<os::Publication> lock_;
  std::optional<os::Journal> journal_;
  std::deque<Appender> appenders_;
  bool is_dirty_ = false;
  bool is_broken_ = false;
};

Writer::Writer(const std::string& folder, const WriterOptions& options)
    : impl_(std::make_unique<Impl>(folder, options)) {}
Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

std::uint64_t Writer::rows() const noexcept { return impl_->rows(); }
const std::string& Writer::state() const noexcept { return impl_->state(); }

void Writer::append(const ArraySet& batch, const Execution& execution) {
  impl_->append(batch, execution);
}
void Writer::commit() { impl_->commit(state()); }
void Writer::commit(std::string state) { impl_->commit(std::move(state)); }

void Writer::close(const Execution& execution) {
  if (!impl_->is_open()) return;
  try {
    commit();
  } catch (...) {
    os::try_quietly([&] { abandon(); });
    throw;
  }
  abandon(execution);
}

void Writer::abandon(const Execution& execution) { impl_->finish(execution); }

}  // namespace shardwise
