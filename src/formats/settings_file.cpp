#include "formats/settings_file.hpp"

#include <algorithm>
#include <span>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t settings_version = 1;
constexpr std::uint64_t most_threads = 1024;
constexpr std::uint64_t smallest_task = 4 * KiB;
constexpr std::uint64_t largest_task = 1024 * GiB;
constexpr std::array<std::pair<std::string_view, std::uint64_t>, 3> units{
    {{"GiB", GiB}, {"MiB", MiB}, {"KiB", KiB}}};

std::string text_of(const Json& value) {
  // Some writers of JSON have only one kind of number, and put 8.0 for 8.
  if (const auto* real = value.get_if<double>()) return fmt::format("{}", *real);
  const auto* text = value.get_if<std::string>();
  return text != nullptr ? std::string(trim(*text)) : value.dump();
}

bool is_automatic(const std::string& text) { return text == "null" || to_lower(text) == "auto"; }

unsigned parse_threads(const std::string& text) {
  if (is_automatic(text)) return 0;
  const std::uint64_t count = parse_typed_number(text).value_or(0);
  if (count < 1 || count > most_threads) {
    fail("threads must be 'auto' or a whole number from 1 to {}, not {}.", most_threads,
         excerpt(text));
  }
  return static_cast<unsigned>(count);
}

std::uint64_t parse_task_bytes(const std::string& text) {
  if (is_automatic(text)) return 0;
  std::string_view digits = text;
  std::uint64_t unit = 1;
  for (const auto& [name, size] : units) {
    if (!to_lower(text).ends_with(to_lower(name))) continue;
    digits.remove_suffix(name.size());
    unit = size;
  }
  const std::uint64_t count = parse_typed_number(trim(digits)).value_or(0);
  if (count > largest_task / unit || count * unit < smallest_task) {
    fail(
        "task_bytes must be 'auto' or a whole number of bytes, KiB, MiB or GiB from 4KiB to "
        "1024GiB, not {}.",
        excerpt(text));
  }
  return count * unit;
}

template <class Choice>
Choice parse_choice(std::string_view key, const std::string& text,
                    std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, to_lower(text));
  if (found == names.end())
    fail("the {} {} is unknown.\n{}", key, excerpt(text), suggest(text, names));
  return static_cast<Choice>(found - names.begin());
}

Json number_or_auto(std::uint64_t number) { return number == 0 ? Json("auto") : Json(number); }

}  // namespace

void set_setting(LoadSettings& settings, std::string_view key, const Json& value) {
  const std::string text = text_of(value);
  if (key == "threads") {
    settings.threads = parse_threads(text);
  } else if (key == "task_bytes") {
    settings.task_bytes = parse_task_bytes(text);
  } else if (key == "tile_order") {
    settings.tile_order = parse_choice<TileOrder>(key, text, tile_orders);
  } else if (key == "read_method") {
    settings.read_method = parse_choice<ReadMethod>(key, text, read_methods);
  } else {
    fail("the key {} is unknown.\n{}", excerpt(key), suggest(key, setting_keys));
  }
}

std::string setting_text(const LoadSettings& settings, std::string_view key) {
  for (const auto& [name, size] : units) {
    if (key == "task_bytes" && settings.task_bytes > 0 && settings.task_bytes % size == 0)
      return fmt::format("{}{}", settings.task_bytes / size, name);
  }
  return text_of(Json(settings_json(settings)).at(key));
}

LoadSettings parse_settings(const Json& json) {
  // First, since another version may have other keys.
  if (const Json* version = json.find("version");
      version != nullptr && text_of(*version) != std::to_string(settings_version)) {
    fail("it has version {}, and this shardwise reads version {}.", excerpt(text_of(*version)),
         settings_version);
  }
  LoadSettings settings;
  for (const auto& [key, value] : json.as_object()) {
    if (key != "version" && key != "origin") set_setting(settings, key, value);
  }
  return settings;
}

Json::Object settings_json(const LoadSettings& settings) {
  return {{"threads", number_or_auto(settings.threads)},
          {"task_bytes", number_or_auto(settings.task_bytes)},
          {"tile_order", tile_orders.at(static_cast<std::size_t>(settings.tile_order))},
          {"read_method", read_methods.at(static_cast<std::size_t>(settings.read_method))}};
}

std::string format_settings(const LoadSettings& settings, const std::string& origin) {
  Json::Object json = settings_json(settings);
  json.insert(json.begin(), {{"version", settings_version}, {"origin", origin}});
  return Json(std::move(json)).dump_file();
}

LoadSettings read_load_settings(const std::string& path) {
  const auto bytes = os::read_file(path);
  if (!bytes) fail_on(ErrorKind::not_found, path, "does not exist.");
  return within(path, "is not a valid settings file",
                [&] { return parse_settings(Json::parse(*bytes)); });
}

}  // namespace shardwise
