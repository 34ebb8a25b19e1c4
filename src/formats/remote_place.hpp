#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/place.hpp"

namespace shardwise {

/// It remembers each listing and each file that it has opened.
std::unique_ptr<const Place> make_remote_place(const Task& task);

/// Throws "ADDRESS PROBLEM", and says how to name files where there is no listing.
[[noreturn]] void fail_for_no_listing(const std::string& address, const std::string& folder,
                                      std::string_view problem);

}  // namespace shardwise
