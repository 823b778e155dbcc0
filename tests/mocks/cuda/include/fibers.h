// Runs the threads of a CUDA block as fibers that take turns between barriers.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <utility>

namespace cuda_on_host {

constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr std::size_t kStackBytes = std::size_t{1} << 17;

struct Barrier {
  unsigned waiting = 0;
  unsigned passes = 0;
};

struct Fiber {
  void* place[5];
  std::unique_ptr<char[]> stack;
  bool is_done;
};

struct Block {
  std::function<void()> kernel;
  unsigned thread;
  Fiber scheduler;
  Fiber threads[kMaxThreads];
  Barrier all, warps[kMaxThreads / kWarp];
  bool has_moved;
};

inline Block block;

inline void thread_main();

// swapcontext would make a system call for each switch, and a matmul switches millions of times. ASan must not see
// these jumps, which it would take for the unwinding of one stack.
[[gnu::noinline, gnu::no_sanitize_address]] inline void resume(Fiber& fiber) {
  if (fiber.stack != nullptr || &fiber == &block.scheduler) __builtin_longjmp(fiber.place, 1);
  static ucontext_t first;
  getcontext(&first);
  fiber.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  first.uc_stack.ss_sp = fiber.stack.get();
  first.uc_stack.ss_size = kStackBytes;
  makecontext(&first, thread_main, 0);
  setcontext(&first);
}

[[gnu::noinline, gnu::no_sanitize_address]] inline void switch_fibers(Fiber& from, Fiber& to) {
  if (__builtin_setjmp(from.place) == 0) resume(to);
}

/// The last thread to arrive calls `complete` before any other continues.
template <class Complete>
void wait_at(Barrier& barrier, unsigned threads, const Complete& complete) {
  block.has_moved = true;
  const unsigned pass = barrier.passes;
  if (++barrier.waiting == threads) {
    complete();
    barrier = {0, pass + 1};
  }
  while (barrier.passes == pass) switch_fibers(block.threads[block.thread], block.scheduler);
}

inline void thread_main() {
  while (true) {
    block.kernel();
    block.threads[block.thread].is_done = block.has_moved = true;
    switch_fibers(block.threads[block.thread], block.scheduler);
  }
}

/// Each warp runs as far as it can before the next starts, so a missing barrier shows.
inline void run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) block.threads[i].is_done = false;
  for (bool any_has_moved = true; std::exchange(any_has_moved, false);) {
    for (unsigned first = 0; first < threads; first += kWarp) {
      do {
        block.has_moved = false;
        for (block.thread = first; block.thread < std::min(first + kWarp, threads); ++block.thread) {
          if (!block.threads[block.thread].is_done) switch_fibers(block.scheduler, block.threads[block.thread]);
        }
        any_has_moved |= block.has_moved;
      } while (block.has_moved);
    }
  }
  if (!std::all_of(block.threads, block.threads + threads, [](const Fiber& fiber) { return fiber.is_done; })) {
    throw std::logic_error("a thread waits for ever");
  }
}

}  // namespace cuda_on_host
