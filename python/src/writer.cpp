#include "shardwise/writer.hpp"

#include <memory>

#include "base/fail.hpp"
#include "bindings.hpp"
#include "shardwise/ranks.hpp"
#include "shardwise/save.hpp"

namespace shardwise::python {
namespace {

/// A forked child must neither write through its parent's writer nor clear up after it.
class OwnedWriter {
 public:
  OwnedWriter(const nb::bytes& folder, std::uint64_t shard_bytes, bool append, bool overwrite) {
    const std::string path = from_bytes(folder);
    const Work work(0);
    writer_.reset(new Writer(path, {shard_bytes, append, overwrite, work.execution()}),
                  [maker = maker_](Writer* writer) {
                    if (maker == ::getpid()) delete writer;
                  });
  }

  [[nodiscard]] const Writer& seen() const { return *writer_; }
  [[nodiscard]] Writer& used() const {
    if (maker_ != ::getpid()) fail("the Writer belongs to the process that this was forked from.");
    return *writer_;
  }

 private:
  pid_t maker_ = ::getpid();
  std::shared_ptr<Writer> writer_;
};

nb::tuple save_own_rows(std::int64_t handle, const Array& rows, const nb::bytes& folder,
                        std::optional<std::uint64_t> shard_bytes, bool overwrite,
                        unsigned threads) {
  const std::string path = from_bytes(folder);
  const SaveReport report = [&] {
    const Work work(threads);
    return save(
        rows, path, Ranks::from_communicator(handle),
        {.overwrite = overwrite, .execution = work.execution(), .shard_bytes = shard_bytes});
  }();
  nb::list hidden;
  for (const std::string& name : report.hidden) hidden.append(to_bytes(name));
  return nb::make_tuple(to_list(report.shards), report.digest, hidden);
}

}  // namespace

void bind_writer(nb::module_& module) {
  nb::class_<OwnedWriter>(module, "Writer")
      .def(nb::init<const nb::bytes&, std::uint64_t, bool, bool>())
      .def_prop_ro("rows", [](const OwnedWriter& self) { return self.seen().rows(); })
      .def_prop_ro("state", [](const OwnedWriter& self) { return to_bytes(self.seen().state()); })
      .def("append", [](const OwnedWriter& self,
                        const ArraySet& batch) { self.used().append(batch, Work().execution()); })
      .def(
          "commit",
          [](const OwnedWriter& self, std::string state) { self.used().commit(std::move(state)); },
          WithoutGil())
      .def("abandon", [](const OwnedWriter& self) { self.used().abandon(Work().execution()); });
  module.def("save_on_ranks", save_own_rows);
}

}  // namespace shardwise::python
