#include "tools/corpus/findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/packing.hpp"
#include "base/text.hpp"
#include "device/driver.hpp"
#include "formats/corpus/layout.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::size_t most_bad_rows = 10;

std::vector<std::string> all_damage(const Findings& found) {
  std::vector<std::string> all = found.damage;
  std::ranges::copy(found.checksum_faults, std::back_inserter(all));
  return all;
}

Json checksums_json(const ChecksumResults& results) {
  constexpr std::array names{"untested", "matches", "differs", "missing"};
  Json::Object files;
  for (const auto& [file, result] : results)
    files.emplace_back(file, names.at(static_cast<std::size_t>(result)));
  return files.empty() ? Json() : Json(std::move(files));
}

std::string checksums_text(const Findings& found) {
  const auto payload = found.checksums.find(payload_file);
  const bool rows_left = found.damage.empty() && found.rows_compared < found.rows_stored;
  const std::string unchecked =
      rows_left ? fmt::format(", so {} not checked (--rows all compares every row)",
                              format_count(found.rows_stored - found.rows_compared, "row") +
                                  (found.rows_stored - found.rows_compared == 1 ? " is" : " are"))
                : "";
  if (payload == found.checksums.end()) return "the shard has no checksums" + unchecked;
  std::string text = fmt::format(
      "{} of {} files match",
      std::ranges::count(found.checksums, Checksum::matches, &ChecksumResults::value_type::second),
      found.checksums.size());
  if (payload->second == Checksum::untested) {
    text += fmt::format("\nthat of {} is not tested at an address{}", payload_file, unchecked);
  } else if (payload->second == Checksum::differs && rows_left) {
    text += "\n--rows all finds the rows that are wrong";
  }
  return text;
}

Json to_json(const Findings& found, bool passed) {
  const auto if_any = [](std::uint64_t count, Json value) {
    return count > 0 ? std::move(value) : Json();
  };
  const std::uint64_t planned = found.blueprint.series;
  Json::List bad_rows;
  for (const auto& [row, cause] : found.bad_rows) {
    bad_rows.emplace_back(Json::Object{{"row", row}, {"cause", cause}});
  }
  return Json::Object{
      {"pass", passed},
      {"source", found.source},
      {"recipe", found.blueprint.name},
      {"version", found.blueprint.version},
      {"shard", found.blueprint.shard},
      {"verified_stack", found.built_by},
      {"published_rows", found.rows_stored},
      {"planned_rows", planned},
      {"rows_short_of_plan", planned - std::min(planned, found.rows_stored)},
      {"rows_compared", found.rows_compared},
      {"values_compared", found.values_compared},
      {"values_differing", if_any(found.rows_compared, found.values_differing)},
      {"values_failing", if_any(found.rows_compared, found.values_failing)},
      {"max_abs_diff", if_any(found.rows_compared, found.max_abs_diff)},
      {"payload_checked", found.rows_compared > 0},
      {"scale_factors_compared", found.scale_factors_compared},
      {"scale_factors_differing",
       if_any(found.scale_factors_compared, found.scale_factors_differing)},
      {"first_bad_rows", std::move(bad_rows)},
      {"ill_conditioned_rows", found.ill_conditioned_rows},
      {"rows_not_regenerated", found.rows_not_regenerated},
      {"damage", all_damage(found)},
      {"checksums", checksums_json(found.checksums)},
      {"backend", backend_name(found.backend)},
      {"actual_device", found.owner ? Json(backend_name(found.owner->backend)) : Json()},
      {"device_name", found.owner ? Json(found.owner->name) : Json()}};
}

std::string to_text(const Findings& found, bool passed) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& rest) {
    text += fmt::format("{:<10}", label);
    for (const char c : rest)
      text += c == '\n' ? std::string("\n").append(10, ' ') : std::string(1, c);
    text += '\n';
  };
  const auto list = [&](const std::vector<std::uint64_t>& rows, std::string_view what) {
    if (!rows.empty()) line("note", fmt::format("{}: {}", what, fmt::join(rows, ", ")));
  };
  line("verified", fmt::format("{}, {} against shard {} of the {} recipe", passed ? "PASS" : "FAIL",
                               found.source, found.blueprint.shard, found.blueprint.name));
  for (const std::string& damage : all_damage(found)) line("damage", damage);
  line("checksums", checksums_text(found));
  if (!found.damage.empty()) return text;
  line("rows", fmt::format("{} of {} planned", found.rows_stored, found.blueprint.series));
  std::string payload = "not checked";
  if (found.rows_compared > 0) {
    payload = fmt::format("{} of {} values differ, in {} compared", found.values_differing,
                          found.values_compared, format_count(found.rows_compared, "row"));
  }
  if (found.values_differing > 0) {
    payload += fmt::format(" (by at most {:.3g}; {} by more than is allowed)", found.max_abs_diff,
                           found.values_failing);
  }
  line("payload", payload);
  if (found.owner) line("device", device::describe(*found.owner));
  line("scales", found.scale_factors_compared == 0
                     ? "not checked"
                     : fmt::format("{} of {} differ", found.scale_factors_differing,
                                   found.scale_factors_compared));
  for (const auto& [row, cause] : found.bad_rows)
    line("bad row", fmt::format("{}: {}", row, cause));
  list(found.ill_conditioned_rows, "ill-conditioned rows, given a wider tolerance");
  list(found.rows_not_regenerated, "rows that fail to factorise here, and so were not compared");
  return text;
}

}  // namespace

void Findings::add_bad_row(std::uint64_t row, std::string cause) {
  const auto place = std::ranges::lower_bound(bad_rows, row, {}, &BadRow::row);
  if (place != bad_rows.end() && place->row == row) return;
  bad_rows.insert(place, {row, std::move(cause)});
  if (bad_rows.size() > most_bad_rows) bad_rows.pop_back();
}

std::string Findings::pack_payload() const {
  Packer out;
  out.put(rows_compared, values_compared, values_differing, values_failing, max_abs_diff,
          ill_conditioned_rows, rows_not_regenerated);
  for (const auto& [row, cause] : bad_rows) out.put(row, cause);
  return out.take();
}

void Findings::merge_payload(std::string_view packed) {
  Unpacker in(packed);
  for (std::uint64_t* count :
       {&rows_compared, &values_compared, &values_differing, &values_failing}) {
    *count += in.get<std::uint64_t>();
  }
  max_abs_diff = std::max(max_abs_diff, in.get<double>());
  for (auto* rows : {&ill_conditioned_rows, &rows_not_regenerated}) {
    std::ranges::copy(in.get<std::vector<std::uint64_t>>(), std::back_inserter(*rows));
  }
  while (!in.at_end()) {
    const auto row = in.get<std::uint64_t>();
    add_bad_row(row, in.get<std::string>());
  }
}

VerifyReport Findings::report() const {
  const bool passed = damage.empty() && checksum_faults.empty() && bad_rows.empty();
  return {passed, to_json(*this, passed).dump(), to_text(*this, passed)};
}

}  // namespace shardwise::corpus
