#include "base/installation.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/file.h"
#include "base/text.h"

namespace sinew {
namespace {

Path find_own_binary() {
  Dl_info info{};
  std::error_code error;
  const bool is_known = dladdr(reinterpret_cast<void*>(&find_own_binary), &info) != 0 && info.dli_fname != nullptr;
  const Path named = std::filesystem::canonical(is_known ? info.dli_fname : "", error);
  // For an executable, dladdr gives the name as it was typed, which need not be a path.
  return error ? std::filesystem::canonical("/proc/self/exe", error) : named;
}

// This runs at load, before the program can change its working directory.
const Path loaded_from = find_own_binary();  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace

Path own_binary() { return loaded_from; }

Path installation_root() {
  constexpr int kDeepest = 3;  // The deepest layout is lib/x86_64-linux-gnu/.
  Path folder = loaded_from;
  for (int i = 0; i < kDeepest; ++i) {
    folder = folder.parent_path();
    if (is_folder(folder / "share/sinew")) return folder;
  }
  fail_in(loaded_from, "has no share/sinew beside or above it; was it copied out of its installation?");
}

Path user_cache_folder() {
  const std::string chosen = environment("XDG_CACHE_HOME");
  return chosen.empty() ? environment("HOME") + "/.cache" : chosen;
}

}  // namespace sinew
