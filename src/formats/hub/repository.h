#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/reporter.h"
#include "formats/hub/download.h"

namespace sinew::hub {

/// Whether `text` has the form `owner/name` or `owner/name@revision`.
bool is_id(std::string_view text);

/// Whether a name, such as one from a downloaded file, stays inside the folder that it is looked up in.
bool is_inner_path(std::string_view name);

/// Returns the folder in which Hugging Face's libraries keep their files.
Path home();

enum class Kind : std::uint8_t { model, dataset };

/// One commit of a model or a dataset on the Hugging Face hub, seen through the cache that the hub's own client uses.
/// It follows HF_HUB_CACHE, HF_HOME, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE as that client does.
class Repository {
 public:
  Repository(std::string_view id, Reporter reporter, Kind kind = Kind::model);

  /// Returns the file if it is cached, without using the network.
  std::optional<Path> cached(const std::string& name) const;

  /// Downloads the file unless it is cached. Returns nothing if the repository lacks the file or, when offline, if the
  /// cache does. The first call pins the commit, so that all files come from the same one.
  /// If the hub fails, the cache answers where it can, and the request is retried where it cannot.
  std::optional<Path> fetch(const std::string& name);

  bool offline() const { return offline_; }
  /// Says, when offline, why a file that the cache lacks cannot be fetched.
  std::string not_cached() const { return "not in the Hugging Face cache, and " + why_offline_; }

 private:
  bool has_snapshot() const;
  /// Tells whether the cache has the file, or has a note that the commit lacks it.
  bool knows(const std::string& name) const;
  /// Returns nothing if the hub failed and the cache must answer in its place.
  std::optional<http::Response> ask(const Client& client, const std::string& name);
  void check_access(const Client& client, const http::Response& response) const;
  void note_absence(const std::string& name, const std::string& commit) const;
  void pin(const std::string& commit);
  Path store(const Client& client, const RemoteFile& file) const;
  std::string url_of(const Client& client, const std::string& name) const;
  Path snapshot(const std::string& name) const { return folder_ / "snapshots" / commit_ / name; }

  std::string id_;
  Kind kind_;
  std::string revision_ = "main";
  Reporter reporter_;
  Path folder_;
  std::string commit_;
  bool pinned_ = false;
  bool offline_;
  std::string why_offline_ = "HF_HUB_OFFLINE is set";
  bool hub_has_answered_ = false;
  bool hub_has_failed_ = false;
};

}  // namespace sinew::hub
