#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "base/file.h"
#include "data/readers.h"

namespace sinew::data {

/// The images inside Parquet. To get one, its whole row group must be read. So a group's files are then kept in a
/// scratch file, until half of the disk's free space is gone. Thread-safe.
class Stills {
 public:
  Image frame(const Path& table, const std::string& camera, Index row);

 private:
  /// Where a file lies in the scratch file. A group has a list of these there.
  struct Span {
    Index start = 0;
    Index size = 0;
  };

  struct Groups {
    std::vector<Index> first_rows;
    std::vector<std::optional<Index>> lists;
  };

  std::string file_of(const Path& table, const std::string& camera, Index row);
  bool has_room();
  Index keep(std::string_view bytes);

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Groups> columns_;
  std::unique_ptr<File> scratch_;
  std::uintmax_t reserve_ = 0;
  std::atomic<Index> end_ = 0;
};

}  // namespace sinew::data
