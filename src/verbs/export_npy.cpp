#include "verbs/export_npy.hpp"

#include "verbs/shard_writer.hpp"

namespace shardwise {

void export_npy(const Array& array, os::PendingFile& file, const Execution& execution) {
  write_npy_files(array, {{file.staged(), array.spec().rows()}}, Headers::as_numpy, execution);
  file.commit(execution);
}

}  // namespace shardwise
