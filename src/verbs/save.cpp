#include "shardwise/save.hpp"

#include "array/stored.hpp"
#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "storage/file_source.hpp"
#include "verbs/archive_writer.hpp"
#include "verbs/set_writer.hpp"

namespace shardwise {

SaveReport save(const Array& array, const std::string& path, const SaveOptions& options) {
  if (names_one_file(path)) return SetWriter(path, options).write(array);
  return save(array, path, Ranks(), options);
}

SaveReport save(const ArraySet& set, const std::string& path, const SaveOptions& options) {
  if (set.is_named() || names_one_file(path)) return SetWriter(path, options).write(set);
  SaveReport report = save(set.arrays().front(), path, options);
  report.left_out = set.left_out();
  return report;
}

SaveReport save(const NextArray& next, const std::string& path, const SaveOptions& options) {
  SetWriter writer(path, options);
  // It is never committed, so it goes when this returns, or with the next writer after a crash.
  const os::PendingFile spool(os::join(writer.folder(), ".spool"));
  os::write_new_file(spool.staged(), "");
  os::make_private(spool.staged());
  std::vector<std::pair<std::string, Layout>> waiting;
  std::uint64_t size = 0;
  while (const auto named = next()) {
    const auto& [name, array] = *named;
    write_arrays({&array, 1}, {Slot{spool.staged(), size}}, options.execution, {});
    waiting.emplace_back(name, Layout{{array.spec().dtype}, array.spec().shape});
    waiting.back().second.offset = std::exchange(size, checked_add(size, array.spec().bytes()));
  }
  const auto file = OpenFile(spool.staged(), os::current_folder()).lasting();
  std::vector<std::pair<std::string, Array>> arrays;
  arrays.reserve(waiting.size());
  for (auto& [name, layout] : waiting)
    arrays.emplace_back(std::move(name), stored_array({file, std::move(layout)}));
  return writer.write({std::move(arrays), "the list of pairs"});
}

}  // namespace shardwise
