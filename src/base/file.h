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

  int descriptor() const { return descriptor_; }
  Index size() const;
  void write(std::string_view bytes) const;
  /// These two leave the position alone, so threads may share the file.
  void write_at(Index offset, std::string_view bytes) const;
  void read_at(Index offset, std::span<std::byte> bytes) const;
  void sync() const;
  void clear() const;
  /// Waits until no other process holds the file. Closing it lets go.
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

  /// Stops the pages read so far from counting as this process's memory. They stay readable.
  void evict() const;

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Reads a file or a pipe, and refuses one of more than `limit` bytes.
std::string read_file(const Path& path, Index limit);

/// Refuses a path that `write_file` could not write, so that the work for it need not be done first.
void check_writable(const Path& path);

/// Writes by rename, so that a reader finds the old file or the whole new one.
void write_file(const Path& path, std::string_view bytes);
/// The same for what is too large to hold.
void write_file(const Path& path, const std::function<void(const File&)>& write);

/// With all the folders above it.
void make_folder(const Path& path);

/// Unlike their twins in std::filesystem, these two never throw.
bool is_file(const Path& path);
bool is_folder(const Path& path);

}  // namespace sinew
