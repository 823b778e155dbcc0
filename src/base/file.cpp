#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace sinew {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

File::File(Path path, int flags) : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  check(descriptor_ >= 0, "open");
}

File::~File() { close(descriptor_); }

void File::check(bool succeeded, const char* action) const {
  if (!succeeded) fail_in(path_, "cannot {} it: {}", action, last_error());
}

Index File::size() const {
  struct stat status{};
  check(fstat(descriptor_, &status) == 0, "read");
  return status.st_size;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const Index written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written >= 0, "write");
    bytes.remove_prefix(written);
  }
}

void File::write_at(Index offset, std::string_view bytes) const {
  for (Index done = 0; done < std::ssize(bytes);) {
    const Index count = pwrite(descriptor_, bytes.data() + done, bytes.size() - done, offset + done);
    check(count >= 0 || errno == EINTR, "write");
    done += std::max<Index>(count, 0);
  }
}

void File::read_at(Index offset, std::span<std::byte> bytes) const {
  for (Index done = 0; done < std::ssize(bytes);) {
    const Index count = pread(descriptor_, bytes.data() + done, bytes.size() - done, offset + done);
    if (count == 0) fail_in(path_, "is cut off");
    check(count > 0 || errno == EINTR, "read");
    done += std::max<Index>(count, 0);
  }
}

void File::sync() const { check(fsync(descriptor_) == 0, "write"); }
void File::clear() const { check(ftruncate(descriptor_, 0) == 0, "write"); }
void File::lock() const { check(flock(descriptor_, LOCK_EX) == 0, "lock"); }
// Some network file systems do not support locks, which counts as success here.
bool File::try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

// Without O_NONBLOCK, opening a pipe would wait for a writer.
MappedFile::MappedFile(const Path& path) : file_(path, O_RDONLY | O_NONBLOCK) {
  if (!is_file(path)) fail_in(path, "is not a regular file");
  size_ = file_.size();
  if (size_ == 0) return;
  data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file_.descriptor(), 0);
  if (data_ == MAP_FAILED) fail_in(path, "cannot map it: {}", last_error());
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::evict() const { madvise(data_, size_, MADV_DONTNEED); }

std::string read_file(const Path& path, Index limit) {
  const File file(path, O_RDONLY);
  const Index size = file.size();
  std::string bytes;
  std::array<char, 65536> chunk{};
  while (size <= limit && std::ssize(bytes) <= limit) {
    const Index count = read(file.descriptor(), chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count > 0) bytes.append(chunk.data(), count);
    if (count < 0 && errno != EINTR) fail_in(path, "cannot read it: {}", last_error());
  }
  fail_in(path, "is too large: the limit for this kind of file is {} MiB", limit / kMiB);
}

void check_writable(const Path& path) {
  if (is_folder(path)) fail_in(path, "cannot write it: it is a directory");
  if (access(path.c_str(), W_OK) == 0) return;
  const Path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (!is_folder(folder)) fail_in(path, "cannot write it: the folder {} does not exist", folder.string());
  if (access(folder.c_str(), W_OK) != 0) fail_in(path, "cannot write it: {}", last_error());
}

void write_file(const Path& path, std::string_view bytes) {
  write_file(path, [&](const File& file) { file.write(bytes); });
}

void write_file(const Path& path, const std::function<void(const File&)>& write) {
  check_writable(path);
  std::error_code error;
  if (fs::exists(path, error) && !is_file(path)) {
    // A device or a pipe must be written to, not replaced.
    write(File(path, O_WRONLY));
    return;
  }
  const Path target = is_file(path) ? fs::canonical(path) : path;
  const Path partial = fmt::format("{}.{}.partial", target.string(), gettid());
  try {
    const File file(partial, O_WRONLY | O_CREAT | O_TRUNC);
    write(file);
    file.sync();
    if (rename(partial.c_str(), target.c_str()) != 0) fail_in(path, "cannot write it: {}", last_error());
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

void make_folder(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_in(path, "cannot be made: {}", error.message());
}

bool is_file(const Path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool is_folder(const Path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

}  // namespace sinew
