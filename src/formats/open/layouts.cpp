#include "formats/open/layouts.hpp"

#include "base/fail.hpp"

namespace shardwise {

const FolderLayout& layout_of(const Inventory& inventory) {
  for (const FolderLayout* layout : {&corpus_layout, &model_layout}) {
    if (layout->fits(inventory)) return *layout;
  }
  return tree_layout;
}

void require_no_key(const Inventory& inventory, const std::optional<std::string>& key) {
  if (key) fail_on(inventory.name(), "is a folder with no model in it, so it has no keys.");
}

}  // namespace shardwise
