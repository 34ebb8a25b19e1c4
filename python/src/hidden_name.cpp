#include <unistd.h>

#include <memory>

#include "base/fail.hpp"
#include "base/os/publication.hpp"
#include "bindings.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

/// An empty, hidden file for Python to write. If the process dies, the next writer clears it.
class HiddenName {
 public:
  HiddenName(const nb::bytes& path, bool overwrite) {
    std::string target = from_bytes(path);
    const nb::gil_scoped_release unlocked;
    file_.reset(new os::PendingFile(std::move(target), os::replace_if(overwrite)),
                [maker = ::getpid()](os::PendingFile* file) {
                  if (maker == ::getpid()) delete file;  // A forked child leaves its parent's file.
                });
    os::write_new_file(file_->staged(), "");
  }

  [[nodiscard]] nb::bytes path() const { return to_bytes(file_ ? file_->staged() : ""); }
  void finish() const {
    const auto file = held();
    const nb::gil_scoped_release unlocked;
    file->finish();
  }
  void commit() const {
    const auto file = held();
    file->commit(Work(1, false).execution());
  }
  void discard() { file_.reset(); }

 private:
  /// A share of it, since another thread may discard it once the GIL is released.
  [[nodiscard]] std::shared_ptr<os::PendingFile> held() const {
    if (!file_) fail("the file has been discarded.");
    return file_;
  }

  std::shared_ptr<os::PendingFile> file_;
};

}  // namespace

void bind_hidden_name(nb::module_& module) {
  nb::class_<HiddenName>(module, "HiddenName")
      .def(nb::init<const nb::bytes&, bool>())
      .def_prop_ro("path", &HiddenName::path)
      .def("finish", &HiddenName::finish)
      .def("commit", &HiddenName::commit)
      .def("discard", &HiddenName::discard);
}

}  // namespace shardwise::python
