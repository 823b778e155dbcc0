#include "formats/hub/repository.h"

#include <fcntl.h>

#include <charconv>
#include <fstream>

#include "base/file.h"
#include "base/installation.h"
#include "base/shortage.h"
#include "base/text.h"
#include "formats/hub/answer.h"
#include "formats/hub/backoff.h"
#include "formats/hub/download.h"

namespace sinew::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kCommitDigits = 40;
constexpr std::size_t kSha256Digits = 64;
/// huggingface_hub notes here, as empty files, which names a commit lacks.
constexpr const char* kAbsentFolder = ".no_exist";

std::string first_set(std::initializer_list<const char*> variables, const std::string& fallback) {
  for (const char* variable : variables) {
    const std::string value = environment(variable);
    if (!value.empty()) return value.starts_with("~/") ? environment("HOME") + value.substr(1) : value;
  }
  return fallback;
}

const char* name_of(Kind kind) { return kind == Kind::model ? "model" : "dataset"; }

std::string endpoint() {
  const std::string url = first_set({"HF_ENDPOINT"}, "https://huggingface.co");
  return url.ends_with('/') ? url : url + "/";
}

std::string first_line(const Path& file) { return is_file(file) ? std::string(strip(read_file(file, kMiB))) : ""; }

bool is_on(const char* variable) { return is_one_of(ascii_lower(environment(variable)), {"1", "on", "yes", "true"}); }

std::string token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  const std::string given(strip(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}, "")));
  return given.empty() ? first_line(first_set({"HF_TOKEN_PATH"}, home() / "token")) : given;
}

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

RemoteFile describe(const std::string& name, const std::string& url, const http::Response& response) {
  const auto either = [&](const char* linked, const char* plain) {
    return response.header(response.header(linked).empty() ? plain : linked);
  };
  RemoteFile file{name, url, -1, replace_all(replace_all(either("x-linked-etag", "etag"), "W/", ""), "\"", "")};
  // A redirect's Content-Length is not the file's.
  const std::string size = either("x-linked-size", response.redirect.empty() ? "content-length" : "x-linked-size");
  std::from_chars(size.data(), size.data() + size.size(), file.size);
  if (file.size < 0 || !(is_hash(file.etag, kCommitDigits) || is_hash(file.etag, kSha256Digits))) {
    fail("{}: the answer has no size or no hash, so it is not from a model hub", http::without_credentials(url));
  }
  return file;
}

Path with_folder(Path file) {
  make_folder(file.parent_path());
  return file;
}

}  // namespace

Path home() { return first_set({"HF_HOME"}, user_cache_folder() / "huggingface"); }

bool is_inner_path(std::string_view name) {
  const Path path(name);
  return !name.empty() && name.find('\0') == name.npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

bool is_id(std::string_view text) {
  const std::size_t at = text.find('@');
  const std::string_view id = text.substr(0, at);
  return std::ranges::count(id, '/') == 1 && http::escape(id, "/") == id && is_inner_path(id) && !id.starts_with('.') &&
         !id.starts_with('~') && !id.ends_with('/') && (at == text.npos || is_inner_path(text.substr(at + 1)));
}

Repository::Repository(std::string_view id, Reporter reporter, Kind kind)
    : id_(id.substr(0, id.find('@'))),
      kind_(kind),
      reporter_(std::move(reporter)),
      folder_(Path(first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home() / "hub")) /
              fmt::format("{}s--{}", name_of(kind), replace_all(id_, "/", "--"))),
      offline_(is_on("HF_HUB_OFFLINE")) {
  ensure(is_id(id), "a repository needs a hub id");
  if (id.size() > id_.size()) revision_ = id.substr(id_.size() + 1);
  pinned_ = is_hash(revision_, kCommitDigits);
  commit_ = pinned_ ? revision_ : first_line(folder_ / "refs" / revision_);
}

bool Repository::has_snapshot() const { return is_hash(commit_, kCommitDigits) && is_folder(snapshot("")); }

std::optional<Path> Repository::cached(const std::string& name) const {
  if (!has_snapshot() || !is_file(snapshot(name))) return std::nullopt;
  return snapshot(name);
}

bool Repository::knows(const std::string& name) const {
  return cached(name) || (has_snapshot() && is_file(folder_ / kAbsentFolder / commit_ / name));
}

std::optional<Path> Repository::fetch(const std::string& name) {
  if (offline_ || (pinned_ && cached(name)) || (hub_has_failed_ && knows(name))) return cached(name);
  const Client client(endpoint(), token());
  const std::optional<http::Response> response = ask(client, name);
  if (!response) return cached(name);
  if (response->status == 404) {
    note_absence(name, response->header("x-repo-commit"));
    return std::nullopt;
  }
  try {
    return store(client, describe(name, url_of(client, name), *response));
  } catch (const fs::filesystem_error& error) {
    fail_in(error.path1(), "cannot write to the Hugging Face cache: {}", error.code().message());
  }
}

std::optional<http::Response> Repository::ask(const Client& client, const std::string& name) {
  Backoff backoff(reporter_);
  for (;;) {
    http::Response response;
    try {
      response = client.head(url_of(client, name));
      check_access(client, response);
      if (response.status != 404) pin(response.header("x-repo-commit"));
      hub_has_answered_ = true;
      return response;
    } catch (const Error& error) {
      if (is_shortage(error) || response.header("x-error-code") == "RevisionNotFound") throw;
      if (!knows(name)) {
        const auto* transient = dynamic_cast<const http::TransientError*>(&error);
        if (transient != nullptr && backoff.wait_after(*transient)) continue;
        // A cache that another client filled may lack notes of absent files. It is taken to be complete only if the
        // hub has failed every time, since a hub that answered before may well have this file.
        if (hub_has_answered_ || !has_snapshot() || (transient == nullptr && !hub_has_failed_)) throw;
        offline_ = true;
        why_offline_ = error.what();
      }
      if (!std::exchange(hub_has_failed_, true)) {
        reporter_.warn(fmt::format("using the cached copy of {}, because {}", id_, error.what()));
      }
      pinned_ = true;
      return std::nullopt;
    }
  }
}

void Repository::check_access(const Client& client, const http::Response& response) const {
  const std::string code = response.header("x-error-code");
  if (response.status == 404) {
    // Some mirrors give no error code.
    if (code == "EntryNotFound" || (pinned_ && code.empty())) return;
    fail("the hub has no {} {} at revision {} ({})", name_of(kind_), id_, revision_, reason_of(response));
  }
  if (response.status == 401 || response.status == 403) {
    fail("the hub refused {} ({}): {}", id_, reason_of(response),
         client.has_token() ? "it does not exist, or the token from HF_TOKEN or `hf auth login` has expired or has no "
                              "access to it"
                            : "it does not exist, or is private or gated and needs HF_TOKEN");
  }
  if (response.status >= 400) fail("the hub refused {} ({})", id_, reason_of(response));
  if (!is_hash(response.header("x-repo-commit"), kCommitDigits)) {
    fail("the answer of {} names no commit, so it is not a model hub", http::without_credentials(client.endpoint()));
  }
}

void Repository::note_absence(const std::string& name, const std::string& commit) const {
  if (!is_hash(commit, kCommitDigits)) return;
  // The note only saves a request later, so a read-only cache is no error.
  const Path note = folder_ / kAbsentFolder / commit / name;
  std::error_code error;
  fs::create_directories(note.parent_path(), error);
  std::ofstream{note}.close();
}

std::string Repository::url_of(const Client& client, const std::string& name) const {
  return fmt::format("{}{}{}/resolve/{}/{}", client.endpoint(), kind_ == Kind::dataset ? "datasets/" : "", id_,
                     http::escape(pinned_ ? commit_ : revision_), http::escape(name, "/"));
}

void Repository::pin(const std::string& commit) {
  if (!pinned_ && commit != commit_) write_file(with_folder(folder_ / "refs" / revision_), commit);
  commit_ = commit;
  pinned_ = true;
}

Path Repository::store(const Client& client, const RemoteFile& file) const {
  const std::string& name = file.name;
  if (cached(name)) return snapshot(name);

  const File lock(with_folder(folder_.parent_path() / ".locks" / folder_.filename() / (file.etag + ".lock")),
                  O_RDWR | O_CREAT);
  lock.lock();
  const Path blob = with_folder(folder_ / "blobs" / file.etag);
  if (!is_file(blob)) download(file, client, blob, reporter_);
  if (!cached(name)) {
    const Path link = with_folder(snapshot(name));
    fs::remove(link);  // The link may exist but be dangling.
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
  }
  return snapshot(name);
}

}  // namespace sinew::hub
