#include <halfstep/io/staged_folder.hpp>
#include <support/files.hpp>

#include <future>
#include <map>

namespace halfstep::test::staged_folder_cases {
namespace {

namespace fs = std::filesystem;
using detail::StagedFolder;
using Files = std::map<std::string, std::string>;

const Files old_files{{"config.json", "old labels"},
                      {"weights", "old weights"},
                      {"adapter/a/b", "old adapter"},
                      {"stale", "stale"},
                      {"log", "log"},
                      {"checkpoints/1", "checkpoint"}};
const Files staged_files{{"config.json", "new labels"}, {"weights", "new weights"}, {"more/c", "new part"}};
const Files new_files{{"config.json", "new labels"},
                      {"weights", "new weights"},
                      {"more/c", "new part"},
                      {"log", "log"},
                      {"checkpoints/1", "checkpoint"}};

void write_files(const fs::path& folder, const Files& files) {
  for (const auto& [name, text] : files) write_file(folder / name, text);
}

void stage(StagedFolder& staged) {
  write_files(staged.path(), staged_files);
  for (const char* name : {"adapter", "stale", "weights", "absent"}) staged.drop(name);
}

/// What a program that knows nothing of staging finds.
Files seen_in(const fs::path& folder) {
  Files files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder).string();
    if (!name.starts_with('.') && entry.is_regular_file()) files[name] = read_file(entry.path());
  }
  return files;
}

bool is_tidy(const fs::path& folder) {
  const fs::recursive_directory_iterator entries(folder);
  return !fs::exists(folder / StagedFolder::work_name) &&
         std::none_of(begin(entries), end(entries),
                      [](const fs::directory_entry& entry) { return entry.is_symlink(); });
}

/// The folder as a process that is killed now would leave it.
void copy_as_it_is(const fs::path& folder, const fs::path& copy) {
  fs::remove_all(copy);
  fs::copy(folder, copy, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
}

}  // namespace

TEST_CASE("at each moment of a commit, a folder holds all the old files or all the new ones") {
  const TemporaryFolder root;
  write_files(root / "model", old_files);
  fs::create_directory_symlink("model", root / "link");
  StagedFolder staged(root / "link/");
  stage(staged);
  std::map<bool, int> moments;
  staged.commit([&] {
    const Files seen = seen_in(root / "model");
    REQUIRE((seen == old_files || seen == new_files));
    ++moments[seen == new_files];
    copy_as_it_is(root / "model", root / "killed");
    { const StagedFolder next_writer(root / "killed"); }
    CHECK(seen_in(root / "killed") == seen);
    CHECK(is_tidy(root / "killed"));
  });
  CHECK((moments[false] >= 5 && moments[true] >= 5));
  CHECK(seen_in(root / "model") == new_files);
  CHECK((is_tidy(root / "model") && !fs::exists(root / "model/adapter") && fs::is_symlink(root / "link")));
  CHECK_ERROR(staged.commit(), "already");
}

TEST_CASE("without links a mixture has no config.json, and the next reader finishes the commit") {
  const TemporaryFolder root;
  write_files(root / "model", old_files);
  StagedFolder staged(root / "model");
  stage(staged);
  write_file(staged.path() / "../old", "in the way of the links");
  int mixtures = 0;
  staged.commit([&] {
    const Files seen = seen_in(root / "model");
    if (seen != old_files && seen != new_files) {
      ++mixtures;
      CHECK_FALSE(seen.contains("config.json"));
    }
    copy_as_it_is(root / "model", root / "killed");
    detail::finish_saving(root / "killed");
    CHECK(seen_in(root / "killed") == new_files);
  });
  CHECK(mixtures > 0);
  CHECK(is_tidy(root / "model"));
}

TEST_CASE("a commit that is abandoned, refused or interrupted leaves the old files") {
  const TemporaryFolder folder;
  write_files(folder.path(), old_files);
  {
    StagedFolder staged(folder.path());
    stage(staged);
    CHECK_ERROR(staged.drop("../log"), "../log");
    SUBCASE("abandoned") {}
    SUBCASE("a file for a folder") {
      write_file(staged.path() / "checkpoints", "");
      CHECK_ERROR(staged.commit(), "checkpoints", "it is a folder");
    }
    SUBCASE("a folder for a file") {
      write_file(staged.path() / "log/inner", "");
      CHECK_ERROR(staged.commit(), "log is a file");
    }
    SUBCASE("interrupted") {
      int changes = 0;
      CHECK_ERROR(staged.commit([&] { detail::require(++changes < 4, "the disk is gone"); }), "the disk is gone");
    }
  }
  CHECK(seen_in(folder.path()) == old_files);
  CHECK(is_tidy(folder.path()));
}

TEST_CASE("new files are no more open than the old ones, and a linked file is replaced, not written through") {
  const TemporaryFolder root;
  write_files(root / "model", old_files);
  fs::rename(root / "model/weights", root / "blob");
  fs::create_symlink("../blob", root / "model/weights");
  fs::permissions(root / "blob", fs::perms{0640});
  fs::permissions(root / "model/stale", fs::perms{0600});
  StagedFolder staged(root / "model");
  stage(staged);
  staged.commit([&] { CHECK(read_file(root / "model/weights").ends_with(" weights")); });
  CHECK(fs::status(root / "model/weights").permissions() == fs::perms{0640});
  CHECK(fs::status(root / "model/more/c").permissions() == fs::perms{0600});
  CHECK(read_file(root / "blob") == "old weights");
}

TEST_CASE("writers of one folder take turns") {
  const TemporaryFolder folder;
  const auto write = [&](const char* text) {
    for (int i = 0; i < 10; ++i) {
      StagedFolder staged(folder.path());
      write_files(staged.path(), {{"a", text}, {"b", text}});
      staged.commit();
    }
  };
  auto other = std::async(std::launch::async, write, "other");
  write("own");
  other.get();
  CHECK(read_file(folder / "a") == read_file(folder / "b"));
  CHECK(is_tidy(folder.path()));
}

}  // namespace halfstep::test::staged_folder_cases
