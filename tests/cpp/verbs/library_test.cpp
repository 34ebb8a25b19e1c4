#include "base/os/library.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "support.hpp"

namespace shardwise::test {
namespace {

TEST(Library, BindsAFunction) {
  double (*cube_root)(double) = nullptr;
  os::Library("libm.so.6", "").bind(cube_root, "cbrt");
  EXPECT_DOUBLE_EQ(cube_root(8), 2);
}

TEST(Library, SaysWhatIsMissingAndWhatToDo) {
  EXPECT_THAT([] { os::Library("libabsent.so.1", "Install it."); },
              testing::AllOf(fails_with("libabsent.so.1 cannot"), fails_with("\nInstall it.")));
  void (*function)() = nullptr;
  EXPECT_THAT([&] { os::Library("libm.so.6", "").bind(function, "absent"); },
              fails_with("has no function absent"));
}

TEST(Library, RefusesARelativePath) {
  EXPECT_THAT([] { os::Library("./libm.so.6", ""); }, fails_with("working directory"));
}

TEST(LibraryDeathTest, RefusesAFileThatAnEmptySearchEntryWouldFind) {
  const TemporaryFolder folder;
  std::ofstream(folder / "libplanted.so") << "not a library";
  // In a child, since the working directory and the environment belong to the whole process.
  const auto open_there = [&] {
    std::filesystem::current_path(folder.path());
    ::setenv("LD_LIBRARY_PATH", "/absent:", 1);  // NOLINT(concurrency-mt-unsafe)
    try {
      const os::Library library("libplanted.so", "");
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(open_there(), testing::ExitedWithCode(0), "working directory");
}

}  // namespace
}  // namespace shardwise::test
