#pragma once

#include <string>
#include <string_view>

#include "storage/remote/url.hpp"

namespace shardwise::remote {

/// Where a bucket's keys begin. An empty `endpoint` is Amazon's own.
Url bucket_url(const std::string& bucket, const std::string& region, const std::string& endpoint);
/// The query for a page of ListObjectsV2. libcurl signs it as it stands, so it is canonical:
/// sorted, and with all escaped that can be.
std::string listing_query(std::string_view prefix, std::string_view continuation);

}  // namespace shardwise::remote
