#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/remote/store.hpp"

namespace shardwise::remote {

// `prefix` is the folder's path with a final slash, or empty at the top. What is not directly
// within it is left out. Complaints quote nothing, since a server may echo a secret.

struct Page {
  std::vector<Entry> entries{};
  /// What asks for the next page. Empty on the last.
  std::string next{};
};

/// A page of the Hub's `tree`, in JSON.
std::vector<Entry> parse_hub_listing(std::string text, std::string_view prefix);
/// A page of S3's ListObjectsV2, in XML.
Page parse_s3_listing(std::string_view text, std::string_view prefix);
/// The text in the first such element, or empty.
std::string xml_text(std::string_view xml, std::string_view tag);

/// Calls `page` with each page's `next`, and first with none. Throws if the pages would never end.
std::vector<Entry> read_pages(const std::function<Page(const std::string& next)>& page);

}  // namespace shardwise::remote
