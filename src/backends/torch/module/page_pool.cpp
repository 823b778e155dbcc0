#include "backends/torch/module/page_pool.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <sys/mman.h>

#include <map>
#include <mutex>

namespace sinew::aten {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// Each page that has moved may be a mapping of its own, and Linux allows a process about 65,000 mappings.
constexpr std::size_t kMostBytes = 16'384 * kHugePage;

class PagePool final : public c10::Allocator {
 public:
  /// Tensors may outlive the static objects, so the pool is never destroyed.
  static PagePool& get() {
    static auto* const kPool = new PagePool;
    return *kPool;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = bytes >= 2 * kHugePage ? take((bytes + kHugePage - 1) / kHugePage * kHugePage) : nullptr;
    if (data == nullptr) data = c10::alloc_cpu(bytes);
    c10::profiledCPUMemoryReporter().New(data, bytes);
    return {data, data, raw_deleter(), c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override {
    return [](void* data) { get().give_back(data); };
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

  void release() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [bytes, start] : std::exchange(free_, {})) munmap(start, bytes);
  }

 private:
  void* take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (used_bytes_ + bytes > kMostBytes) return nullptr;
    const auto same = free_.find(bytes);
    char* start = same != free_.end() ? free_.extract(same).mapped() : assemble(bytes);
    if (start != nullptr) used_bytes_ += used_[start] = bytes;
    return start;
  }

  /// Maps a new block, and moves free pages into it for as long as there are some.
  char* assemble(std::size_t bytes) {
    void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    const std::size_t lead = kHugePage - reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
    char* start = static_cast<char*>(mapped) + lead;
    munmap(mapped, lead);
    if (lead < kHugePage) munmap(start + bytes, kHugePage - lead);
    madvise(start, bytes, MADV_HUGEPAGE);
    for (std::size_t filled = 0; filled < bytes && !free_.empty(); filled += kHugePage) {
      auto block = free_.extract(free_.begin());
      char* page = block.mapped() + (block.key() -= kHugePage);
      if (block.key() > 0) free_.insert(std::move(block));
      if (mremap(page, kHugePage, kHugePage, MREMAP_MAYMOVE | MREMAP_FIXED, start + filled) != MAP_FAILED) continue;
      // A move that fails may already have unmapped its destination.
      munmap(page, kHugePage);
      munmap(start, bytes);
      return nullptr;
    }
    return start;
  }

  void give_back(void* data) {
    c10::profiledCPUMemoryReporter().Delete(data);
    const std::scoped_lock lock(mutex_);
    const auto block = used_.extract(static_cast<char*>(data));
    if (block.empty()) return c10::free_cpu(data);
    used_bytes_ -= block.mapped();
    free_.emplace(block.mapped(), block.key());
  }

  std::mutex mutex_;
  std::map<char*, std::size_t> used_;
  std::multimap<std::size_t, char*> free_;
  std::size_t used_bytes_ = 0;
};

}  // namespace

void reuse_freed_pages() { c10::SetCPUAllocator(&PagePool::get(), /*priority=*/1); }
void release_freed_pages() { PagePool::get().release(); }

}  // namespace sinew::aten
