#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/packing.hpp"
#include "storage/source.hpp"

// Files behind http(s)://, hf:// and s3:// addresses. Everything here is safe from any thread and
// after a fork, stops when its task does, and keeps secrets out of names and messages.

namespace shardwise::remote {

/// False for http(s), which has no listing.
bool can_list(std::string_view address);
/// The address without a password or a query, either of which may be a secret.
std::string shown(std::string_view address);

/// Where an address's path lies in its text: after the host, and before any query.
struct AddressPath {
  std::size_t begin;
  std::size_t end;
};
AddressPath path_in_address(std::string_view address);

struct Entry {
  /// Within the folder.
  std::string name;
  bool is_folder = false;
};

/// Pass one to every `list` and `try_open` that serve one source, and they all see one commit of a
/// repository on the Hub. A new one, or none, sees the newest. Files that were opened outlive it.
class Visit {
 public:
  /// Where the commit of a revision is kept. It is empty until a reply has named it.
  std::shared_ptr<std::string> commit_of(const std::string& revision);

 private:
  std::map<std::string, std::shared_ptr<std::string>> commits_;
};

/// What a folder holds, in no order, from every page of the listing. Empty if there is no such
/// folder, or it is a file. A repository or a bucket that is missing or refused is an error.
std::vector<Entry> list(const std::string& folder, Visit* visit = nullptr, const Task& task = {});

/// The file as it is now: a read that finds another version throws. Null if there is no such file.
/// It costs one request, which also brings the first few kilobytes, so a header needs no other.
std::shared_ptr<const Source> try_open(const std::string& address, Visit* visit = nullptr,
                                       const Task& task = {});

/// What follows `SourceTag::remote`. It sends no request, and takes secrets from this process's own
/// environment.
std::shared_ptr<const Source> unpack_source(Unpacker& in);

}  // namespace shardwise::remote
