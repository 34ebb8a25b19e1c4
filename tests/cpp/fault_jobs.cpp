#include "fault_jobs.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/fail.hpp"
#include "base/os/publication.hpp"
#include "tools/sweep/campaign.hpp"
#include "tools/sweep/ledger.hpp"
#include "tools/sweep/workspace.hpp"

namespace shardwise::test {
namespace {

using Root = const std::string&;

const Execution one_thread{1};

Array open_one(const std::string& source) { return open(source, {.execution = one_thread}); }

std::string text_of(const Array& array) {
  const auto bytes = values_of<char>(array, 1);
  return fmt::format("{} shards: {}", array.shards().size(),
                     std::string(bytes.begin(), bytes.end()));
}

std::string read_data(Root root) { return text_of(open_one(root + "/data")); }

void save_old(Root root) {
  save(counting({9, 2}), root + "/data", {3, false, one_thread});
  os::write_new_file(root + "/data/notes.txt", "mine");
}

void save_model(Root root, int first, std::uint64_t files) {
  const ArraySet set({{"a", counting({3, 2}, first)},
                      {"b", counting({4}, first + 9)},
                      {"c", counting({2}, first)}},
                     "weights");
  save(set, root + "/model", {files, true, one_thread});
}

std::string read_model(Root root) {
  std::string text;
  for (const Array& array : open_set(root + "/model", {.execution = one_thread}).arrays(one_thread))
    text += text_of(array);
  return text;
}

/// It does only what is left to do, as a job that resumes would.
void write_rows(Root root, const WriterOptions& options) {
  Writer writer(root + "/data", options);
  if (writer.state() != "1") {
    writer.append(counting({5, 2}, 100));
    writer.commit("1");
  }
  writer.close();
}

void write_seed(Root root, const char* seed) {
  write_sample(root + "/data",
               {.shape = {9, 2}, .num_shards = 2, .seed = seed, .execution = one_thread});
}

void read_out(Root root, const char* source, const char* out) {
  const ReadReport report = read_verified(root + source, {.open = {.execution = one_thread}});
  // A sample whose seed cannot be read is loaded unchecked, with the cause as a warning.
  for (const std::string& warning : report.warnings) fail("{}", warning);
  if (report.verified == false) throw std::logic_error(report.verification);
  write_npy(report.array.array(), root + out);
}

/// On one thread, the 40 rows take two batches.
void build_corpus(Root root, std::uint64_t seed, corpus::BuildOptions options) {
  static const std::array recipes{
      corpus::Recipe(corpus::RecipeOptions{.seed = 0, .length = 16, .series = 40}),
      corpus::Recipe(corpus::RecipeOptions{.seed = 1, .length = 16, .series = 3})};
  options.execution.threads = 1;
  corpus::build(recipes.at(seed), root + "/data", options);
}

void interrupt_corpus(Root root) {
  const auto stop = [&](const Progress& /*progress*/) {
    if (os::status(root + "/data/.shardwise-partial/journal")) fail("stop");
  };
  EXPECT_THAT([&] { build_corpus(root, 0, {.execution = {1, stop}}); }, fails_with("stop"));
}

std::string read_corpus(Root root) { return text_of(corpus::Corpus({root + "/data"}).array()); }

/// What the engine does to a sweep's folder, with samples that need no processes.
void run_sweep(Root root, int samples_until_stop = -1) {
  const sweep::Cohort cohort{.workload = "run",
                             .cases = {{.name = "control"}, {.name = "other"}},
                             .protocol = {.warmup = 0, .rounds = 1, .confirm_rounds = 1},
                             .executable = root + "/program"};
  const sweep::Workspace workspace(root + "/out", cohort);
  sweep::Ledger ledger(2, cohort.protocol);
  sweep::Journal journal(workspace.path_of(sweep::journal_file), ledger);
  sweep::measure_remaining(
      ledger, {1},
      {.measure =
           [&](std::size_t who) {
             if (samples_until_stop-- == 0) fail("stop");
             return sweep::Attempt{.value = who == 1 ? 1.0 : 2.0};
           },
       .record = [&](const sweep::Event& event) { journal.append(event); },
       .begin_round = [&](auto&&...) { return workspace.lock_device([] {}); }});
  journal.sync();
  os::PendingFile(workspace.path_of(sweep::json_file)).commit_text("the results");
}

void prepare_sweep(Root root) {
  static const TemporaryFolder locks;
  ::setenv("SHARDWISE_LOCK_DIR", locks.path().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  os::write_new_file(root + "/program", "#!/bin/sh\n");
}

/// As a power cut leaves it: with zeros in the middle, and lines after them that do not count.
void interrupt_sweep(Root root) {
  prepare_sweep(root);
  EXPECT_THAT([&] { run_sweep(root, 2); }, fails_with("stop"));
  const auto journal = os::File::open_for_writing(root + "/out/journal.jsonl");
  const std::string tail = std::string(3, '\0') + std::string(400, 'x') + "\n";
  journal.write_at(journal.status().identity.size, std::as_bytes(std::span(tail)));
}

std::string read_sweep(Root root) {
  const auto results = os::read_file(root + "/out/results.json");
  return results ? *results + os::read_file(root + "/out/journal.jsonl").value_or("") : "";
}

std::vector<Job> make_jobs() {
  const auto nothing = [](Root /*root*/) {};
  const std::string shard = "data/shard_0000.npy";
  const std::string lengths = "data/lengths.npy";
  return {
      {"write", nothing, [](Root root) { write_seed(root, "1"); }, read_data, shard},
      {"write_over", [](Root root) { write_seed(root, "0"); },
       [](Root root) { write_seed(root, "1"); }, read_data, shard},
      {"reshard_a_glob_into_new_folders", save_old,
       [](Root root) {
         save(open_one(root + "/d*/shard_*.npy"), root + "/a/b", {2, false, one_thread});
       },
       [](Root root) { return text_of(open_one(root + "/a/b")); }, "a/b/shard_0000.npy"},
      {"reshard_over", save_old,
       [](Root root) {
         save(counting({8, 2}, 100), root + "/data", {2, true, one_thread});
       },
       read_data, shard},
      {"reshard_onto_itself", save_old,
       [](Root root) {
         save(open_one(root + "/data"), root + "/data", {2, true, one_thread});
       },
       read_data, shard},
      {"writer_over", save_old,
       [](Root root) { write_rows(root, {.shard_bytes = 24, .overwrite = true}); }, read_data,
       shard},
      {"writer_extends", save_old,
       [](Root root) { write_rows(root, {.shard_bytes = 24, .append = true}); }, read_data,
       "data/_shardwise.json", false},
      {"save_a_model_over", [](Root root) { save_model(root, 0, 3); },
       [](Root root) { save_model(root, 100, 2); }, read_model,
       "model/model.safetensors.index.json"},
      {"read_out", [](Root root) { write_seed(root, "0"); },
       [](Root root) { read_out(root, "/data", "/new/out.npy"); },
       [](Root root) { return text_of(open_one(root + "/new/out.npy")); }, "new/out.npy"},
      {"read_a_glob_out_over",
       [](Root root) {
         for (const int i : {0, 1, 2})
           write_npy(counting({2}, 2 * i), fmt::format("{}/parts/{}.npy", root, i));
         write_npy(counting({3}), root + "/out.npy");
       },
       [](Root root) { read_out(root, "/parts/*.npy", "/out.npy"); },
       [](Root root) { return text_of(open_one(root + "/out.npy")); }, "out.npy"},
      {"corpus_build", nothing, [](Root root) { build_corpus(root, 0, {}); }, read_corpus, lengths},
      {"corpus_build_over", [](Root root) { build_corpus(root, 0, {.max_series = 2}); },
       [](Root root) { build_corpus(root, 1, {.overwrite = true}); }, read_corpus, lengths},
      {"corpus_build_resumed", interrupt_corpus, [](Root root) { build_corpus(root, 0, {}); },
       read_corpus, lengths},
      {"corpus_build_over_unfinished", interrupt_corpus,
       [](Root root) { build_corpus(root, 1, {.overwrite = true}); }, read_corpus, lengths},
      {"sweep", prepare_sweep, [](Root root) { run_sweep(root); }, read_sweep, "out/results.json",
       false},
      {"sweep_resumed", interrupt_sweep, [](Root root) { run_sweep(root); }, read_sweep,
       "out/results.json", false}};
}

/// In memory if possible: there are thousands of runs, and none needs a disk.
std::string make_root() {
  const std::string place = ::access("/dev/shm", W_OK) == 0 ? "/dev/shm/" : testing::TempDir();
  return os::make_unique_folder(place + "shardwise-test-");
}

}  // namespace

const std::vector<Job>& jobs() {
  static const std::vector<Job> all = make_jobs();
  return all;
}

const Job& job_named(std::string_view name) { return *std::ranges::find(jobs(), name, &Job::name); }

Trial::Trial(const Job& job) : job_(job), root_(make_root()) {
  job_.prepare(root_);
  before_ = read_tree(root_);
  old_ = read();
  run();
  after_ = read_tree(root_);
  new_ = read();
  EXPECT_NE(old_, new_);
  EXPECT_TRUE(after_ == visible_part(after_)) << "litter:" << describe(after_);
  reset();
}

Trial::~Trial() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string Trial::read() const {
  try {
    return job_.read(root_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    return "";
  }
}

std::string Trial::broken_promise(const Tree& left, bool reported_success) {
  const auto [verdict, is_new] = verdicts_.try_emplace({reported_success, left});
  if (is_new) verdict->second = judge(left, reported_success);
  return verdict->second;
}

std::string Trial::judge(const Tree& left, bool reported_success) const {
  write_tree(root_, left);
  const auto broken = [&](std::string_view how) { return std::string(how) + describe(left); };
  const Tree visible = visible_part(left);
  if (visible.contains(job_.key) && visible != visible_part(before_) && visible != after_) {
    return broken("other programs see a mixture that looks whole");
  }
  if (job_.is_one_set && !std::ranges::includes(visible_part(before_), visible) &&
      !std::ranges::includes(after_, visible)) {
    return broken("old and new files are there together");
  }
  try {
    const std::string found = read();
    if (found != new_ && found != old_) return broken("it is neither the old nor the new");
    if (found != new_ && reported_success) return broken("a reported success was lost");
    try {
      run();
    } catch (const Error& error) {
      // A job that does not overwrite must refuse to, and still tidy up.
      if (error.kind() != ErrorKind::exists || found != new_) throw;
    }
  } catch (const Error& error) {
    return broken(error.what());
  }
  if (is_finished_and_tidy()) return "";
  return broken("the next run left" + describe(read_tree(root_)) + "\nafter it found");
}

}  // namespace shardwise::test
