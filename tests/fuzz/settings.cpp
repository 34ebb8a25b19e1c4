// The small text files: a sweep's journal, a sweep file, a recipe, the loader's settings, a
// saved folder's manifest and a Writer's journal. The first byte says which.

#include "base/os/journal.hpp"
#include "base/toml.hpp"
#include "formats/growth.hpp"
#include "formats/manifest.hpp"
#include "formats/settings_file.hpp"
#include "harness.hpp"
#include "tools/corpus/synth/parameters.hpp"
#include "tools/sweep/campaign.hpp"
#include "tools/sweep/command/sweep_file.hpp"
#include "tools/sweep/ledger.hpp"

namespace shardwise::fuzz {
namespace {

/// Any journal that replays can be finished and concluded.
void check_journal(std::string_view text) {
  sweep::Ledger ledger(3, {.warmup = 1, .rounds = 6, .confirm_rounds = 6});
  const auto whole = unless_refused([&] { return sweep::replay(text, ledger); });
  if (!whole) return;
  require(*whole <= text.size());
  require(sweep::conclude(ledger).cases.size() == 3);
  sweep::measure_remaining(ledger, {1, 2},
                           {[](std::size_t) { return sweep::Attempt{.value = 1}; }});
  require(sweep::conclude(ledger).winner != sweep::control);
}

void check_sweep_file(const std::string& text) {
  const auto file = unless_refused([&] { return sweep::parse_sweep_file(text, {}); });
  if (!file) return;
  require(!file->cases.empty());
  unless_refused([&] { return file->cases.back().filled(sweep::symbolic_paths()); });
}

/// What recipe.json says of a recipe must make the same recipe.
void check_recipe(const std::string& text) {
  const auto written = unless_refused([&] {
    corpus::Parameters parameters;
    corpus::read_table(parse_toml(text), parameters);
    return Json(corpus::write_table(parameters)).dump();
  });
  if (!written) return;
  corpus::Parameters again;
  corpus::read_table(Json::parse(*written), again);
  require(Json(corpus::write_table(again)).dump() == *written);
}

void check_json(const std::string& text) {
  if (const auto json = unless_refused([&] { return Json::parse(text); })) {
    unless_refused([&] { return parse_settings(*json); });
  }
  const auto manifest = unless_refused([&] { return parse_manifest("input", text); });
  if (!manifest) return;
  const std::string written = format_manifest(*manifest);
  require(format_manifest(parse_manifest("input", written)) == written);
}

/// A summary stands for all that came before it.
void check_growth(std::string_view text) {
  const auto summarise = [](std::string_view journal) {
    return Growth::replay("input", os::Journal::parse("input", journal)).summary().dump() + '\n';
  };
  const auto summary = unless_refused([&] { return summarise(text); });
  if (summary) require(summarise(*summary) == *summary);
}

}  // namespace

void check(std::string_view input) {
  if (input.empty()) return;
  const std::string text(input.substr(1));
  if (input.front() == 'L') check_journal(text);
  if (input.front() == 'S') check_sweep_file(text);
  if (input.front() == 'R') check_recipe(text);
  if (input.front() == 'W') check_growth(text);
  if (input.front() == 'J') check_json(text);
}

}  // namespace shardwise::fuzz
