#include "tools/sweep/manifest.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "shardwise/device.hpp"
#include "tools/sweep/secrets.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::uint64_t format_version = 2;
constexpr std::string_view order_key = "order of the cases";

std::optional<std::string> change_in(const std::string& what, const Json& before, const Json& now) {
  if (before.dump() == now.dump()) return std::nullopt;
  // Two long commands may differ only past the end of an excerpt.
  const auto* old_items = before.get_if<Json::List>();
  const auto* items = now.get_if<Json::List>();
  if (old_items != nullptr && items != nullptr && old_items->size() == items->size()) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      const std::string item = fmt::format("item {} of {}", i + 1, what);
      if (auto change = change_in(item, (*old_items)[i], (*items)[i])) return change;
    }
  }
  const auto* old_members = before.get_if<Json::Object>();
  const auto* members = now.get_if<Json::Object>();
  if (old_members == nullptr || members == nullptr) {
    return fmt::format("{} was {}, and is now {}", what, excerpt(before.dump()),
                       excerpt(now.dump()));
  }
  std::map<std::string_view, const Json*> unseen;
  for (const auto& [key, value] : *old_members) unseen[key] = &value;
  const auto within = [&](std::string_view key) {
    if (what.empty()) return fmt::format("the {}", key);
    // An excerpt of a long path would lack the file's name.
    return fmt::format("{} in {}", what == "the inputs" ? printable(key) : excerpt(key), what);
  };
  for (const auto& [key, value] : *members) {
    const auto old = unseen.extract(key);
    if (!old) return within(key) + " is new";
    if (auto change = change_in(within(key), *old.mapped(), value)) {
      return what == "the environment" ? within(key) + " has changed" : change;
    }
  }
  if (!unseen.empty()) return within(unseen.begin()->first) + " is gone";
  return std::nullopt;
}

/// From format 1 to this one.
Json with_hashes(const Json& manifest, const Secrets& secrets) {
  Json::Object members = manifest.as_object();
  for (auto& [key, value] : members) {
    if (key == "format") {
      value = format_version;
    } else if (key == "settings" || key == "cases") {
      value = secrets.concealed(value);
    } else if (key == order_key) {
      std::vector<std::string> names = case_names(manifest);
      std::ranges::transform(names, names.begin(), concealed_name);
      value = names;
    } else if (key == "environment") {
      Json::Object variables = value.as_object();
      for (auto& [name, held] : variables) {
        if (const auto* text = held.get_if<std::string>()) held = hash_of(name + '=' + *text);
      }
      value = std::move(variables);
    }
  }
  return members;
}

}  // namespace

Json protocol_json(const Protocol& protocol) {
  return Json::Object{{"warmup", protocol.warmup},
                      {"rounds", protocol.rounds},
                      {"finalists", protocol.finalists},
                      {"confirm_rounds", protocol.confirm_rounds},
                      {"alpha", protocol.alpha},
                      {"margin", protocol.margin},
                      {"seed", protocol.seed}};
}

Json describe_cohort(const Cohort& cohort, const std::string& executable_digest,
                     Json::Object inputs) {
  Json::Object environment;
  for (const std::string& name : cohort.environment) {
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): none is set
    environment.emplace_back(name, value == nullptr ? Json() : Json(value));
  }
  Json::Object cases;
  Json::List order;
  for (const Case& one : cohort.cases) {
    cases.emplace_back(one.name, one.params);
    order.emplace_back(one.name);
  }
  const Json manifest =
      Json::Object{{"format", format_version},
                   {"workload", cohort.workload},
                   {"executable", executable_digest},
                   {"inputs", std::move(inputs)},
                   {"environment", std::move(environment)},
                   {"device", Json::Object{{"name", cohort.device}, {"host", Device().name()}}},
                   {"metric", cohort.metric},
                   {"protocol", protocol_json(cohort.protocol)},
                   {"settings", cohort.settings},
                   {"cases", std::move(cases)},
                   {std::string(order_key), std::move(order)}};
  return with_hashes(Json::parse(manifest.dump()), Secrets(cohort));  // As it will be read back.
}

bool is_unconcealed(const Json& manifest) {
  const std::uint64_t format = manifest.at("format").as_unsigned();
  if (format == 0 || format > format_version) {
    fail("it has format {}, and this version reads 1 to {}.", format, format_version);
  }
  return format == 1;
}

std::optional<std::string> first_change(const Json& stored, const Json& now, const Cohort& cohort) {
  return change_in("", is_unconcealed(stored) ? with_hashes(stored, Secrets(cohort)) : stored, now);
}

std::vector<std::string> case_names(const Json& manifest) {
  std::vector<std::string> names;
  for (const Json& name : manifest.at(order_key).as_list()) names.push_back(name.as_string());
  return names;
}

}  // namespace shardwise::sweep
