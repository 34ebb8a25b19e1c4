#include <sys/wait.h>
#include <unistd.h>

#include <map>

#include "file_faults.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

std::map<std::string, std::string> contents(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const auto& name : entries_of(folder))
    files[name] = os::read_file(os::join(folder, name)).value();
  return files;
}

TEST(CorpusBuild, KilledAtAnyCallItShowsOneShardWholeAndResumesToTheSameBytes) {
  const TemporaryFolder root;
  const corpus::Recipe old_recipe(corpus::RecipeOptions{.seed = 1, .length = 16, .series = 5});
  const corpus::Recipe recipe(corpus::RecipeOptions{.length = 32, .series = 50});
  const corpus::BuildOptions options{.overwrite = true, .execution = {1}};
  corpus::build(recipe, root / "whole", options);
  const auto expected = contents(root / "whole");

  int resumed = 0;
  bool died = true;
  for (int fatal = 0; died; ++fatal) {
    const std::string folder = root / std::to_string(fatal);
    corpus::build(old_recipe, folder, options);
    const pid_t child = ::fork();
    if (child == 0) {
      int calls = 0;
      const FileFaults killer([&](std::string_view call) {
        if (call != "open" && calls++ == fatal) ::_exit(9);
        return 0;
      });
      corpus::build(recipe, folder, options);
      ::_exit(0);
    }
    int status = 0;
    ASSERT_EQ(::waitpid(child, &status, 0), child);
    died = WEXITSTATUS(status) == 9;
    EXPECT_TRUE(corpus::verify(folder, {.rows = corpus::VerifyOptions::all}).passed) << fatal;
    resumed += corpus::build(recipe, folder, options).series_resumed > 0 ? 1 : 0;
    EXPECT_TRUE(contents(folder) == expected) << fatal;
  }
  EXPECT_GT(resumed, 30);
}

}  // namespace
}  // namespace shardwise::test
