#include "tools/corpus/synth/parameters.hpp"

#include "base/toml.hpp"
#include "support.hpp"

namespace shardwise::corpus {
namespace {

Json record_of(const Parameters& parameters) {
  Json::Object record = parameters_record(parameters);
  record.insert(record.end(), {{"recipe", parameters.name},
                               {"seed", parameters.seed},
                               {"length", parameters.length},
                               {"series_planned", parameters.series}});
  return Json::parse(Json(record).dump_file());
}

TEST(Parameters, ARecordGivesBackEveryBit) {
  Parameters own{.name = "own", .seed = UINT64_MAX, .family = Family::tsi, .periods = {7, 365.25}};
  own.mix = {1.0 / 3, 0, 0.1 + 0.2};
  own.gp.jitter = 5e-324;
  own.gp.bank.insert(own.gp.bank.begin() + 1, {KernelKind::white, 1 - 0x1p-53});
  own.spikes.width = {2, 3};
  own.tsi.outliers = {4, 5};
  for (const auto& parameters :
       {own, Parameters{}, resolve_parameters({.recipe = "kernelsynth"})}) {
    EXPECT_TRUE(parameters_from_record(record_of(parameters)) == parameters) << parameters.name;
  }
}

TEST(Parameters, ARecordCannotPoseAsABuiltInRecipe) {
  EXPECT_THAT([] { parameters_from_record(record_of({.gp = {.jitter = 1e-5}})); },
              test::fails_with("not that recipe's"));
  EXPECT_THAT([] { parameters_from_record(record_of({.name = "tinycast"})); },
              test::fails_with("built-in"));
}

TEST(Parameters, PeriodsReplaceThoseOfAnInheritedBankOnly) {
  using enum KernelKind;
  Parameters parameters;
  read_table(parse_toml("periods = [5]\n[gp.bank]\nperiodic = [9]\nrbf = 2"), parameters);
  EXPECT_TRUE(parameters.gp.bank == std::vector<Kernel>({{rbf, 2}, {periodic, 9}}));
  read_table(parse_toml("periods = [6]"), parameters);
  EXPECT_TRUE(parameters.gp.bank == std::vector<Kernel>({{rbf, 2}, {periodic, 6}}));
}

}  // namespace
}  // namespace shardwise::corpus
