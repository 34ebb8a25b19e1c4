#include "base/fail.hpp"
#include "formats/archive.hpp"
#include "formats/npy.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

class NpyFile final : public Archive {
 public:
  explicit NpyFile(const OpenedFile& file) : file_(file.lasting) {
    layouts_.push_back(read_npy_header(*file.now));
    end_ = end_of_payload(*file_, layouts_.back());
    while (end_ < file_->size() && has_npy_at(*file.now, end_)) {
      const Window rest(file.now, name_of(layouts_.size()), end_, file_->size() - end_);
      Layout& layout = layouts_.emplace_back(read_npy_header(rest));
      layout.offset += end_;
      end_ = end_of_payload(rest, layout);
    }
    for (std::size_t i = 0; i < layouts_.size(); ++i)
      keys_.push_back(layouts_.size() > 1 ? std::to_string(i) : "");
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return keys_; }
  [[nodiscard]] bool is_named() const override { return keys_.size() > 1; }
  [[nodiscard]] std::uint64_t spare_bytes() const override {
    return file_->size() - std::min(end_, file_->size());
  }

  [[nodiscard]] Stored member(std::size_t index, const Task& /*task*/) const override {
    if (!is_named()) return {file_, layouts_[index]};
    return {std::make_shared<Window>(file_, name_of(index), 0, file_->size()), layouts_[index]};
  }

 private:
  [[nodiscard]] std::string name_of(std::size_t index) const {
    return fmt::format("{}:{}", file_->name(), index);
  }

  std::shared_ptr<const Source> file_;
  std::vector<Layout> layouts_;
  std::vector<std::string> keys_;
  std::uint64_t end_ = 0;
};

}  // namespace

std::unique_ptr<Archive> open_npy(const OpenedFile& file) {
  return std::make_unique<NpyFile>(file);
}

}  // namespace shardwise
