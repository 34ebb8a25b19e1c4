#include "sets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "array/array_impl.hpp"
#include "array/set_remarks.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "device/driver.hpp"
#include "formats/not_one_array.hpp"
#include "verbs/digester.hpp"
#include "verbs/export_npy.hpp"
#include "verbs/set_writer.hpp"

namespace shardwise::cli {
namespace {

bool chooses_by_name(const Arguments& arguments) {
  return std::ranges::any_of(selection_parameters({}),
                             [&](const Parameter& flag) { return arguments.has(flag.name); });
}

ArraySet chosen_set(const Arguments& arguments, const Execution& execution) {
  if (arguments.has("--mpi"))
    fail("--mpi divides the rows of one array.\nName one as SET:KEY, or leave --mpi out.");
  OpenOptions options = open_options(arguments, execution);
  Selection selection = chosen_selection(arguments);
  if (options.dtype) selection.dtype = {{"*", std::exchange(options.dtype, {})}};
  selection.allow_overflow = options.allow_overflow;
  return select(open_set(arguments.text("SOURCE").value_or(shard_dir(arguments)), options),
                selection);
}

std::uint64_t total_bytes(std::span<const ArrayInfo> arrays) {
  std::uint64_t bytes = 0;
  for (const ArrayInfo& array : arrays) bytes = checked_add(bytes, array.spec.bytes());
  return bytes;
}

/// "76 arrays, 327.7 MB"
std::string describe_all(std::span<const ArrayInfo> arrays) {
  return fmt::format("{}, {}", format_count(arrays.size(), "array"),
                     format_bytes(total_bytes(arrays)));
}

/// The keys "bytes" and "arrays", followed by `more`.
Json::Object arrays_json(std::span<const ArrayInfo> arrays, Json::Object more) {
  Json::List list;
  for (const auto& [name, spec, own_digest] : arrays) {
    Json::Object entry{{"name", name}, {"shape", spec.shape}, {"dtype", spec.dtype.name()}};
    if (!own_digest.empty()) entry.emplace_back("digest", own_digest);
    list.emplace_back(std::move(entry));
  }
  more.emplace(more.begin(), "arrays", std::move(list));
  more.emplace(more.begin(), "bytes", total_bytes(arrays));
  return more;
}

/// Damage is a failed check, and not bad input.
Outcome unless_damaged(std::string_view key, const std::function<Outcome()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged) throw;
    return {{{std::string(key), Json()}, {"damage", error.what()}}, "", false, {}, error.what()};
  }
}

}  // namespace

std::vector<Parameter> selection_parameters(std::vector<Parameter> others) {
  others.insert(
      others.end(),
      {{Kind::repeated, "--only", "Of a set, only the arrays that match", "PATTERN"},
       {Kind::repeated, "--ignore", "Leave out the arrays that match", "PATTERN"},
       {Kind::repeated, "--rename", "Change names first; \\1 is the first group", "REGEX=TEXT"},
       {Kind::repeated, "--transpose", "Swap the last two axes of these arrays", "PATTERN"}});
  return others;
}

Selection chosen_selection(const Arguments& arguments) {
  Selection selection{.only = arguments.all("--only"),
                      .ignore = arguments.all("--ignore"),
                      .transpose = arguments.all("--transpose")};
  for (const std::string& rule : arguments.all("--rename")) {
    const std::size_t equals = rule.rfind('=');
    if (equals == npos)
      fail(R"(--rename must be REGEX=TEXT, as in '^module\.=', not {}.)", excerpt(rule));
    selection.rename.emplace_back(rule.substr(0, equals), rule.substr(equals + 1));
  }
  return selection;
}

Run array_or_set(Run on_array, Run on_set) {
  return [on_array = std::move(on_array), on_set = std::move(on_set)](const Arguments& arguments,
                                                                      const Execution& execution) {
    if (chooses_by_name(arguments)) return on_set(arguments, execution);
    try {
      return on_array(arguments, execution);
    } catch (const NotOneArray& error) {
      for (const char* flag : {"--rows", "--seed", "--select", "--axis", "--stack", "--raw"}) {
        if (!arguments.has(flag)) continue;
        throw Error(error.kind(), fmt::format("{} needs one array, but {}", flag, error.what()),
                    error.object());
      }
    }
    return on_set(arguments, execution);
  };
}

Outcome read_set(const Arguments& arguments, const Execution& execution) {
  if (arguments.has("--rows") || arguments.has("--seed"))
    fail("--rows and --seed are for one array.\nName it as SET:KEY.");
  const Device device = chosen_device(arguments);
  const LoadSettings settings = chosen_settings(arguments, execution);
  const Execution tuned{settings.threads, execution.on_progress, settings};
  const auto start = std::chrono::steady_clock::now();
  const ArraySet set = chosen_set(arguments, tuned);
  require_arrays(set);
  const auto path = arguments.text("--out");
  const SaveOptions saving{.overwrite = arguments.has("--overwrite"), .execution = execution};
  std::optional<SetWriter> out;
  if (path) {
    if (!names_one_file(*path)) fail("for a set, --out must end in .safetensors or .npz.");
    require_apart(*path, arguments.text("SOURCE").value_or(shard_dir(arguments)),
                  [&] { return set.arrays(execution); });
    out.emplace(*path, saving);
  }

  return unless_damaged("verified", [&] {
    const std::vector<DeviceArray> loaded = load(set, device, tuned);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::vector<ArrayInfo> infos;
    std::vector<std::pair<std::string, Array>> held;
    for (std::size_t i = 0; i < loaded.size(); ++i) {
      infos.push_back({set.names()[i], loaded[i].spec()});
      if (out) held.emplace_back(set.names()[i], loaded[i].array());
    }
    const Owner owner = loaded.front().owner();
    const unsigned threads = os::thread_count(tuned);
    const char* verification = arguments.has("--no-verify")
                                   ? "not asked for"
                                   : "only against the checksums that its files have, if any";
    Outcome outcome{
        arrays_json(infos, device_json(device, owner,
                                       {{"seconds", time.count()},
                                        {"threads", threads},
                                        {"verified", Json()},
                                        {"verification", verification}})),
        fmt::format("read      {}\nspeed     {:.2f} GB/s ({:.3f} s, {})\ndevice    {}\n"
                    "verified  {}\n",
                    describe_all(infos),
                    static_cast<double>(total_bytes(infos)) / time.count() / 1e9, time.count(),
                    format_count(threads, "thread"), device::describe(owner), verification)};
    show_settings(settings, arguments, outcome);
    add_left_out(set.left_out(), outcome);
    if (out) {
      out->write(ArraySet(std::move(held), set.label())
                     .with_remarks({.metadata = set.remarks().metadata}));
      outcome.text += fmt::format("wrote     {}\n", path.value_or(""));
    }
    return outcome;
  });
}

Outcome info_of_set(const Arguments& arguments, const Execution& execution) {
  // What could not be read is no obstacle to a listing, which names it.
  const ArraySet set = chosen_set(arguments, execution);
  const std::vector<Array> arrays = ArraySet(set).with_remarks({}).arrays(execution);
  std::vector<ArrayInfo> infos;
  std::size_t type_width = 0;
  std::size_t shape_width = 0;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const ArraySpec& spec = infos.emplace_back(ArrayInfo{set.names()[i], arrays[i].spec()}).spec;
    type_width = std::max(type_width, spec.dtype.name().size());
    shape_width = std::max(shape_width, format_shape(spec.shape).size());
  }
  Outcome outcome{arrays_json(infos, {}), fmt::format("set       {}\n", describe_all(infos))};
  for (const ArrayInfo& array : infos) {
    outcome.text += fmt::format("  {:<{}}  {:<{}}  {}\n", array.spec.dtype.name(), type_width,
                                format_shape(array.spec.shape), shape_width, printable(array.name));
  }
  add_left_out(set.left_out(), outcome);
  return outcome;
}

Outcome digest_set(const Arguments& arguments, const Execution& execution) {
  const ArraySet set = chosen_set(arguments, execution);
  return unless_damaged("digest", [&] {
    const SetDigest found = digest(set, execution);
    Outcome outcome{arrays_json(found.arrays, {{"digest", found.digest},
                                               {"damage", Json()},
                                               {"left_out", left_out_json(set.left_out())}}),
                    found.digest + '\n'};
    // Standard output is the digest alone.
    for (const std::string& line : left_out_lines(left_out_but_companions(set)))
      outcome.warnings.push_back("left out " + line + '.');
    return outcome;
  });
}

Outcome reshard_set(const Arguments& arguments, const Execution& execution) {
  const std::string& path = arguments.at("DIR");
  const ArraySet set = chosen_set(arguments, execution);
  SaveReport report = save(set, path, save_options(arguments, execution));
  if (report.arrays.empty()) report.arrays = {{set.names().front(), set.at(0).spec()}};
  Json::List files;
  for (const ShardInfo& shard : report.shards) files.emplace_back(shard.name);
  Outcome outcome{
      arrays_json(report.arrays,
                  {{"shards", files.size()}, {"files", files}, {"digest", report.digest}}),
      fmt::format("wrote     {}, to {}\nshards    {}\ndigest    {}\n", describe_all(report.arrays),
                  path, files.size(), report.digest)};
  outcome.json.emplace_back("copied", report.copied);
  for (const std::string& file : report.copied)
    outcome.text += "copied    " + printable(file) + '\n';
  add_hidden(report.hidden, outcome);
  add_left_out(report.left_out, outcome);
  return outcome;
}

}  // namespace shardwise::cli
