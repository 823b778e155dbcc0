#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/numbers.h"

namespace sinew {

constexpr Index kMiB = Index{1} << 20;

/// An open file. Every failure is an Error that names it.
class File {
 public:
  /// `flags` are those of open(2).
  File(Path path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const Path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  Index size() const;
  void write(std::string_view bytes) const;
  /// These two do not move the file position, so threads may share the file.
  void write_at(Index offset, std::string_view bytes) const;
  void read_at(Index offset, std::span<std::byte> bytes) const;
  void sync() const;
  void clear() const;
  /// Waits for an exclusive lock, which is released when the file is closed.
  void lock() const;
  bool try_lock() const;

 private:
  void check(bool succeeded, const char* action) const;

  Path path_;
  int descriptor_;
};

/// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

  /// Drops the pages read so far from the process's resident memory. They stay readable.
  void evict() const;
  /// Returns the open file. Unlike the mapping, it can be read safely after another program has truncated it.
  const File& file() const { return file_; }

 private:
  File file_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Reads a file or a pipe. Throws Error if it has more than `limit` bytes.
std::string read_file(const Path& path, Index limit);

/// Throws Error if `write_file` could not write this path, so that a command can fail before it does the work.
void check_writable(const Path& path);

/// Writes a file atomically, so that a reader sees either the old file or the whole new one.
void write_file(const Path& path, std::string_view bytes);
/// Writes a file atomically through a callback, for contents that are too large to hold in memory.
void write_file(const Path& path, const std::function<void(const File&)>& write);

/// Creates the folder and any missing parents.
void make_folder(const Path& path);

/// Unlike their equivalents in std::filesystem, these two never throw.
bool is_file(const Path& path);
bool is_folder(const Path& path);

}  // namespace sinew
