#include "storage/remote/listing.hpp"

#include <algorithm>
#include <optional>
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

/// Removes all up to the end of the next such element, and returns what is inside it. S3 nests no
/// element in another of the same name.
std::optional<std::string_view> take_element(std::string_view& xml, std::string_view tag) {
  const std::string opening = fmt::format("<{}", tag);
  for (std::size_t at = xml.find(opening); at != npos; at = xml.find(opening)) {
    xml.remove_prefix(at + opening.size());
    if (xml.substr(0, 1).find_first_of(">/ \t\r\n") == npos) continue;
    const std::size_t close = xml.find('>');
    if (close == npos) break;
    if (close > 0 && xml[close - 1] == '/') return std::string_view();
    const std::size_t end = xml.find(fmt::format("</{}>", tag), close);
    if (end == npos) break;
    const std::string_view inside = xml.substr(close + 1, end - close - 1);
    xml.remove_prefix(end);
    return inside;
  }
  return std::nullopt;
}

/// What "&NAME;" stands for.
std::optional<char32_t> entity(std::string_view name) {
  if (name == "amp") return '&';
  if (name == "lt") return '<';
  if (name == "gt") return '>';
  if (name == "quot") return '"';
  if (name == "apos") return '\'';
  if (!name.starts_with('#')) return std::nullopt;
  const auto code =
      name.starts_with("#x") ? parse_unsigned(name.substr(2), 16) : parse_unsigned(name.substr(1));
  if (!code || *code > 0x10FFFF || (*code >= 0xD800 && *code <= 0xDFFF)) return std::nullopt;
  return static_cast<char32_t>(*code);
}

std::string unescaped(std::string_view xml) {
  constexpr std::size_t longest_entity = 12;
  std::string text;
  while (!xml.empty()) {
    const std::size_t end = xml[0] == '&' ? xml.substr(0, longest_entity).find(';') : npos;
    const auto code = end == npos ? std::nullopt : entity(xml.substr(1, end - 1));
    if (code) {
      append_utf8(text, *code);
    } else {
      text += xml[0];
    }
    xml.remove_prefix(code ? end + 1 : 1);
  }
  return text;
}

}  // namespace

std::string xml_text(std::string_view xml, std::string_view tag) {
  return unescaped(take_element(xml, tag).value_or(""));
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
  const auto result = take_element(text, "ListBucketResult");
  if (!result) {
    throw Error(ErrorKind::io, "the reply is not an XML listing of keys.\nCheck AWS_ENDPOINT_URL.");
  }
  const bool is_encoded = xml_text(*result, "EncodingType") == "url";
  Page page;
  const auto add_each = [&](std::string_view group, std::string_view tag) {
    std::string_view rest = *result;
    while (const auto element = take_element(rest, group)) {
      std::string key = xml_text(*element, tag);
      if (is_encoded) std::ranges::replace(key, '+', ' ');
      add_entry(page.entries, is_encoded ? percent_decode(key) : key, prefix, tag == "Prefix");
    }
  };
  add_each("Contents", "Key");
  add_each("CommonPrefixes", "Prefix");
  if (trim(xml_text(*result, "IsTruncated")) == "true") {
    page.next = xml_text(*result, "NextContinuationToken");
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
