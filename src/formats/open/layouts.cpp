#include "formats/open/layouts.hpp"

namespace shardwise {

const FolderLayout& layout_of(const Inventory& inventory) {
  for (const FolderLayout* layout :
       {&growing_layout, &corpus_layout, &checkpoint_layout, &model_layout}) {
    if (layout->fits(inventory)) return *layout;
  }
  return tree_layout;
}

}  // namespace shardwise
