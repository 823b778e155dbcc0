#include "policy/find_tokenizer.h"

#include "base/file.h"

namespace sinew {
namespace {

/// tokenizer.json comes first, as it is the one that LeRobot reads.
template <class Find>
std::optional<Path> either_file(const Find& find) {
  const std::optional<Path> json = find("tokenizer.json");
  return json ? json : find("tokenizer.model");
}

Path locate(const std::string& name, const Reporter& reporter) {
  const Path path(name);
  if (is_file(path)) return name;
  if (is_folder(path)) {
    const auto file =
        either_file([&](const char* n) { return is_file(path / n) ? std::optional(path / n) : std::nullopt; });
    if (!file) fail_in(path, "has neither tokenizer.json nor tokenizer.model");
    return *file;
  }
  if (!hub::is_id(name) || path.extension() == ".json" || path.extension() == ".model") {
    fail_in(path, "there is no such file or folder");
  }
  hub::Repository repository(name, reporter);
  auto file = either_file([&](const char* n) { return repository.cached(n); });
  if (!file) file = either_file([&](const char* n) { return repository.fetch(n); });
  if (!file) {
    fail_in(path, "is no folder, and {}",
            repository.offline() ? hub::kNotCached : "the hub's model of that name has no tokenizer");
  }
  return *file;
}

}  // namespace

Path find_tokenizer(const std::string& choice, CheckpointFiles& files, const std::string& named,
                    const Reporter& reporter) {
  if (!choice.empty()) return locate(choice, reporter);
  for (const std::string folder : {"", "tokenizer/"}) {
    if (const auto file = either_file([&](const char* n) { return files.find(folder + n); })) return *file;
  }
  try {
    return locate(named, reporter);
  } catch (const Error& error) {
    fail_in(files.folder(),
            "has no tokenizer, and the one that it names is not to be had ({}). Get tokenizer.json or tokenizer.model "
            "of {}, and give it with --tokenizer or put it in the checkpoint's folder",
            error.what(), named);
  }
}

}  // namespace sinew
