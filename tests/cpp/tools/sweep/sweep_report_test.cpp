#include <gmock/gmock.h>

#include "tools/sweep/report.hpp"

namespace shardwise::sweep {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// Of a control and one case at half its time.
Report report_with_twin_at(double twin_time) {
  Cohort cohort{
      .workload = "mlp",
      .cases = {{.name = "control"},
                {.name = "half", .modelled = {{"bytes", 222}}, .published = {{"cycles", 333}}}},
      .model_limits = {"It ignores latency."},
      .published_source = "A table upstream."};
  Ledger ledger(2, cohort.protocol);
  measure_remaining(ledger, {1}, {.measure = [&](std::size_t who) {
                      return Attempt{.value = who == twin ? twin_time : who == control ? 1 : 0.5};
                    }});
  return {std::move(cohort),
          "out",
          {{.status = Status::passed}, {.status = Status::passed, .counters = {{"bytes", 111}}}},
          conclude(ledger),
          true};
}

TEST(SweepReport, MeasuredModelledAndPublishedFiguresStayApartAndKeepTheirNotes) {
  const Report report = report_with_twin_at(1);
  for (const auto form : {to_text, to_html}) {
    EXPECT_THAT(form(report), ContainsRegex("Measured here.*111.*Modelled.*222.*ignores latency.*"
                                            "Published.*333.*A table upstream"));
  }
  EXPECT_THAT(to_csv(report), HasSubstr(R"("measured.bytes","modelled.bytes","modelled_notes",)"
                                        R"("published.cycles","published_notes")"));
  EXPECT_THAT(to_csv(report), HasSubstr(R"(,222,"It ignores latency.",333,"A table upstream.")"));

  const Json json = Json::parse(to_json(report));
  const Json& half = json.at("cases").as_list().at(1);
  EXPECT_THAT(half.at("measured").at("bytes").dump(), testing::StartsWith("111"));
  EXPECT_EQ(half.at("modelled").at("bytes").as_unsigned(), 222U);
  EXPECT_EQ(half.at("published").at("cycles").as_unsigned(), 333U);
  EXPECT_EQ(json.at("model_limits").as_list().at(0).as_string(), "It ignores latency.");
}

TEST(SweepReport, ATwinThatDiffersFromTheControlIsWarnedOf) {
  for (const auto form : {to_text, to_html}) {
    EXPECT_THAT(form(report_with_twin_at(1.01)), HasSubstr("The twin differs"));
    EXPECT_THAT(form(report_with_twin_at(1)), Not(HasSubstr("The twin differs")));
  }
  EXPECT_EQ(Json::parse(to_json(report_with_twin_at(1.01))).at("twin").at("differs").dump(),
            "true");
}

TEST(SweepReport, AWorkloadsFilesAreNamedUnderTheirKeys) {
  Report report = report_with_twin_at(1);
  report.files["settings"] = "out/best.toml";
  EXPECT_EQ(Json::parse(to_json(report)).at("settings").as_string(), "out/best.toml");
  EXPECT_THAT(to_text(report), ContainsRegex("settings +out/best.toml"));
}

}  // namespace
}  // namespace shardwise::sweep
