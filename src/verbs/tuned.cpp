#include "verbs/tuned.hpp"

#include "array/derived.hpp"
#include "formats/settings_file.hpp"
#include "shardwise/load.hpp"
#include "storage/read_method.hpp"

namespace shardwise {
namespace {

class Tuned final : public Derived {
 public:
  Tuned(const Array& array, const LoadSettings& settings)
      : Derived(array.spec(), array), settings_(settings) {}

  [[nodiscard]] const LoadSettings& settings() const { return settings_; }

  void read(std::span<const Piece> pieces) const override {
    const ReadingBy method(settings_.read_method);
    base().read(pieces);
  }

  [[nodiscard]] Access access(ElementRange range) const override { return base().access(range); }

  void locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const override {
    fail(
        "a mapped array is not read, so task_bytes, tile_order and read_method cannot apply to "
        "it.\nLoad it without mmap, or without those settings.");
  }

 private:
  LoadSettings settings_;
};

void require_method_applies(const Array::Impl& array, const LoadSettings& settings) {
  if (settings.read_method == ReadMethod::pread || array.spec().bytes() == 0) return;
  const Access access = array.access(array.all());
  if (!access.remote && access.files > 0 && access.sequential.empty()) return;
  fail_on(array.name(), "cannot be read by the method '{}': {}.\nSet read_method to 'pread'.",
          setting_text(settings, "read_method"),
          access.remote       ? "it is read over a network"
          : access.files == 0 ? "it is not in a file"
                              : "it has compressed data");
}

}  // namespace

Array tuned(const Array& array, const LoadSettings& settings) {
  if (settings == LoadSettings{.threads = settings.threads}) return array;
  require_method_applies(array.impl(), settings);
  return make_array<Tuned>(array, settings);
}

LoadSettings settings_of(const Array::Impl& array) {
  const auto* found = dynamic_cast<const Tuned*>(&array);
  return found != nullptr ? found->settings() : LoadSettings();
}

Execution with_threads(Execution execution, const LoadSettings& settings) {
  if (execution.threads == 0) execution.threads = settings.threads;
  return execution;
}

DeviceArray load(const Array& array, const Device& device, const LoadSettings& settings,
                 const Execution& execution) {
  return load(tuned(array, settings), device, with_threads(execution, settings));
}

void load_into(const Array& array, std::span<std::byte> out, const LoadSettings& settings,
               const Execution& execution) {
  load_into(tuned(array, settings), out, with_threads(execution, settings));
}

}  // namespace shardwise
