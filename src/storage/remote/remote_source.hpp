#pragma once

#include <memory>

#include "base/packing.hpp"
#include "storage/remote/service.hpp"
#include "storage/source.hpp"

namespace shardwise::remote {

/// Null if there is no such file.
std::shared_ptr<const Source> open_source(std::unique_ptr<Service> service, const Task& task);
/// From what follows the address and the commit in a packed source.
std::shared_ptr<const Source> restore_source(std::unique_ptr<Service> service, Unpacker& in);

}  // namespace shardwise::remote
