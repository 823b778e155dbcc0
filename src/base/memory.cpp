#include "base/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <new>
#include <string>

namespace sinew {
namespace {

constexpr Index kHugePage = Index{2} << 20;

std::shared_ptr<std::byte> map_huge_pages(Index bytes) {
  std::size_t space = bytes + kHugePage;
  void* start = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  auto unmap = [start, space](std::byte*) { munmap(start, space); };
  std::align(kHugePage, bytes, start, space);
  // Whole pages only: a huge page under the tail would hold memory that nobody asked for.
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), unmap};
}

}  // namespace

Buffer::Buffer(Index bytes) {
  if (bytes >= kHugePage) {
    data_ = map_huge_pages(bytes);
    return;
  }
  constexpr std::align_val_t kAlignment{kCacheLine};
  data_ = {static_cast<std::byte*>(operator new(bytes, kAlignment)),
           [](std::byte* data) { operator delete(data, kAlignment); }};
  std::memset(data_.get(), 0, bytes);
}

Index peak_resident_bytes() {
  // Not getrusage: its figure starts at that of the parent process.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stol(line.substr(6)) * 1024;
  }
  return 0;
}

}  // namespace sinew
