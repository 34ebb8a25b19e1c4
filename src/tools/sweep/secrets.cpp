#include "tools/sweep/secrets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/scheme.hpp"
#include "base/text.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/views.hpp"

namespace shardwise::sweep {
namespace {

/// A shorter value, such as "1" or "true", turns up in other text by chance.
constexpr std::size_t shortest_value = 6;
constexpr std::size_t hash_digits = 16;

std::string with_hash_if_changed(const std::string& text, const std::string& safe) {
  return safe == text ? text : fmt::format("{} [{}]", safe, hash_of(text));
}

}  // namespace

std::string hash_of(std::string_view text) {
  const std::string whole = digest(view(text.data(), {Scalar::uint8, {text.size()}}), {1});
  return whole.substr(whole.size() - hash_digits);
}

std::string concealed_name(const std::string& name) {
  return with_hash_if_changed(name, without_secrets(name));
}

Secrets::Secrets(const Cohort& cohort) {
  for (const std::string& name : cohort.environment) {
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): none is set
    // Line by line, since a message quotes one line of what a program printed.
    for (const std::string_view line : split(value != nullptr ? value : "", '\n')) {
      if (trim(line).size() >= shortest_value) values_.push_back({std::string(trim(line)), name});
    }
  }
  std::ranges::stable_sort(values_, std::greater(),
                           [](const Value& value) { return value.text.size(); });
}

std::string Secrets::removed_from(std::string_view text) const {
  std::string safe(text);
  for (const auto& [value, variable] : values_) {
    std::string next;
    std::size_t done = 0;
    for (std::size_t at = 0; (at = safe.find(value, done)) != std::string::npos;
         done = at + value.size()) {
      next.append(safe, done, at - done).append("$").append(variable);
    }
    safe = next.append(safe, done);
  }
  return without_secrets(safe);
}

Json Secrets::concealed(const Json& value) const {
  if (const auto* text = value.get_if<std::string>()) {
    return with_hash_if_changed(*text, removed_from(*text));
  }
  if (const auto* list = value.get_if<Json::List>()) {
    Json::List items;
    for (const Json& item : *list) items.push_back(concealed(item));
    return items;
  }
  if (const auto* object = value.get_if<Json::Object>()) {
    Json::Object members;
    for (const auto& [key, item] : *object)
      members.emplace_back(concealed_name(key), concealed(item));
    return members;
  }
  return value;
}

Cohort concealed(Cohort cohort) {
  const Secrets secrets(cohort);
  for (Case& one : cohort.cases) {
    one.name = concealed_name(one.name);
    one.params = secrets.concealed(one.params).as_object();
  }
  return cohort;
}

}  // namespace shardwise::sweep
