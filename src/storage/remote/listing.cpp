#include "storage/remote/listing.hpp"

#include <algorithm>
#include <pugixml.hpp>
#include <set>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "storage/remote/url.hpp"

namespace shardwise::remote {
namespace {

void add_entry(std::vector<Entry>& entries, std::string_view path, std::string_view prefix,
               bool is_folder) {
  if (!path.starts_with(prefix)) return;
  path.remove_prefix(prefix.size());
  if (path.ends_with('/')) {
    path.remove_suffix(1);
    is_folder = true;
  }
  if (path.empty() || path == "." || path == ".." || path.find('/') != npos) return;
  entries.push_back({std::string(path), is_folder});
}

/// After a fault, `document` holds what came before it.
bool load_xml(pugi::xml_document& document, std::string_view text) {
  // A key may hold a carriage return, or be all spaces.
  constexpr unsigned options =
      (pugi::parse_default & ~pugi::parse_eol) | pugi::parse_ws_pcdata_single;
  return document.load_buffer(text.data(), text.size(), options, pugi::encoding_utf8);
}

}  // namespace

std::string xml_text(std::string_view xml, std::string_view tag) {
  pugi::xml_document document;
  load_xml(document, xml);  // Only the start of an error's body is kept, so it may be cut short.
  return document.find_node([&](pugi::xml_node node) { return node.name() == tag; }).child_value();
}

std::vector<Entry> parse_hub_listing(std::string text, std::string_view prefix) {
  std::vector<Entry> entries;
  try {
    const Json page = Json::parse(std::move(text));
    for (const Json& entry : page.as_list()) {
      add_entry(entries, entry.at("path").as_string(), prefix,
                entry.at("type").as_string() != "file");
    }
  } catch (const Error&) {
    throw Error(ErrorKind::io, "the reply is not a JSON listing of files.\nCheck HF_ENDPOINT.");
  }
  return entries;
}

Page parse_s3_listing(std::string_view text, std::string_view prefix) {
  pugi::xml_document document;
  const bool is_xml = load_xml(document, text);
  const pugi::xml_node result = document.child("ListBucketResult");
  if (!is_xml || result.empty()) {
    throw Error(ErrorKind::io, "the reply is not an XML listing of keys.\nCheck AWS_ENDPOINT_URL.");
  }
  const bool is_encoded = trim(result.child_value("EncodingType")) == "url";
  Page page;
  const auto add_each = [&](const char* group, const char* tag, bool is_folder) {
    for (const pugi::xml_node element : result.children(group)) {
      std::string key = element.child_value(tag);
      if (is_encoded) std::ranges::replace(key, '+', ' ');
      add_entry(page.entries, is_encoded ? percent_decode(key) : key, prefix, is_folder);
    }
  };
  add_each("Contents", "Key", false);
  add_each("CommonPrefixes", "Prefix", true);
  if (trim(result.child_value("IsTruncated")) == "true") {
    page.next = result.child_value("NextContinuationToken");
    if (page.next.empty()) {
      throw Error(ErrorKind::io, "the listing is cut short, and does not say how to go on.");
    }
  }
  return page;
}

std::vector<Entry> read_pages(const std::function<Page(const std::string& next)>& page) {
  constexpr std::size_t most_pages = 20'000;
  // S3 sends empty pages while it passes over deleted keys.
  constexpr std::size_t most_barren_pages = 1'000;
  std::set<std::pair<std::string, bool>> found;
  std::set<std::string> asked;
  std::size_t barren_pages = 0;
  std::string next;
  do {
    if (!asked.insert(next).second || barren_pages == most_barren_pages) {
      throw Error(ErrorKind::io, "the pages of the listing never end.");
    }
    if (asked.size() > most_pages) {
      throw Error(ErrorKind::io, fmt::format("the listing has more than {} pages.", most_pages));
    }
    Page current = page(next);
    const std::size_t before = found.size();
    for (Entry& entry : current.entries) found.emplace(std::move(entry.name), entry.is_folder);
    barren_pages = found.size() == before ? barren_pages + 1 : 0;
    next = std::move(current.next);
  } while (!next.empty());

  std::vector<Entry> entries;
  entries.reserve(found.size());
  for (const auto& [name, is_folder] : found) entries.push_back({name, is_folder});
  return entries;
}

}  // namespace shardwise::remote
