// Registers the CUDA operators for the device "cpu".
//
// CUDA_DOUBLE makes it start up like a GPU, and a replay then runs its work again. As `no-timer` it cannot time, as
// `one-failed-capture` its first timing fails, and as `disordered` it joins graphs in the wrong order.
#include <torch/library.h>

#include <ranges>

#include "backends/torch/module/cuda/operators.h"

namespace {

using sinew::aten::Replay;

long replays = 0;
long timings = 0;

/// This is FlashAttention for samples of several lengths, with the checks of PyTorch's mha_varlen_fwd.
void flash_attention_forward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const torch::jit::Stack given = torch::jit::pop(*stack, op.schema().arguments().size());
  const auto argument = [&](const char* name) {
    return given.at(op.schema().argumentIndexWithName(name).value_or(given.size()));
  };
  const auto integers = [&](const char* name) {
    const at::Tensor list = argument(name).toTensor();
    TORCH_CHECK(list.dtype() == at::kInt && list.dim() == 1 && list.is_contiguous(), name,
                " must be a contiguous int32 list");
    return std::span(list.const_data_ptr<std::int32_t>(), list.numel());
  };
  const auto query_starts = integers("cum_seq_q");
  const auto key_starts = integers("cum_seq_k");
  const auto lengths = integers("seqused_k");
  TORCH_CHECK(query_starts.size() == lengths.size() + 1 && key_starts.size() == query_starts.size(),
              "the batch sizes differ");
  TORCH_CHECK(!argument("is_causal").toBool() && argument("scale").isNone(), "the mock lacks these options");
  std::vector<at::Tensor> results;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const auto heads_first = [&](const char* name, std::int64_t first, std::int64_t count, const char* most) {
      const at::Tensor x = argument(name).toTensor();
      TORCH_CHECK(x.dim() == 3 && x.element_size() == 2 && x.stride(2) == 1 && x.size(2) % 8 == 0 && x.size(2) <= 256 &&
                      count <= argument(most).toInt(),
                  "FlashAttention does not take this ", name);
      return x.narrow(0, first, count).transpose(0, 1).unsqueeze(0);
    };
    results.push_back(at::scaled_dot_product_attention(
                          heads_first("query", query_starts[i], query_starts[i + 1] - query_starts[i], "max_q"),
                          heads_first("key", key_starts[i], lengths[i], "max_k"),
                          heads_first("value", key_starts[i], lengths[i], "max_k"), {}, 0, false, {}, true)[0]
                          .transpose(0, 1));
  }
  stack->emplace_back(at::cat(results));
  stack->resize(stack->size() + op.schema().returns().size() - 1, at::empty({0}));
}

Replay counted(std::function<void()> work) {
  const auto kept = std::make_shared<std::function<void()>>(std::move(work));
  return {[kept] {
            ++replays;
            (*kept)();
          },
          kept.get()};
}

void act_as_a_gpu(sinew::aten::Vendor& vendor, const std::string& kind) {
  vendor.capture = counted;
  vendor.join = [=](std::span<const Replay> parts) {
    std::vector<std::function<void()>> works;
    for (const Replay& part : parts) works.push_back(*static_cast<std::function<void()>*>(part.graph));
    if (kind == "disordered") std::ranges::reverse(works);
    return counted([works] {
      for (const auto& work : works) work();
    });
  };
  vendor.seconds_of = [=, failures = 0](const std::function<void()>& work) mutable {
    TORCH_CHECK(kind != "no-timer", "no timer");
    ++timings;
    TORCH_CHECK(kind != "one-failed-capture" || ++failures > 1, "it waits for the host");
    work();
    // Rivals are timed in pairs, and the first of each pair wins.
    return timings % 2 == 1 ? 1e-6 : 2e-6;
  };
  vendor.name_of = [](at::Device /*device*/) { return "Mock GPU"; };
}

}  // namespace

// NOLINTNEXTLINE(cert-err58-cpp)
TORCH_LIBRARY_IMPL(aten, CPU, library) {
  library.impl("_flash_attention_forward", torch::CppFunction::makeFromBoxedFunction<flash_attention_forward>());
}

extern "C" SINEW_EXPORT long cuda_on_host_replays() { return replays; }
extern "C" SINEW_EXPORT long cuda_on_host_timings() { return timings; }

extern "C" SINEW_EXPORT void sinew_torch_extend(sinew::aten::Vendor& vendor) {
  sinew::aten::cuda::add_operators(vendor, []() -> void* { return nullptr; });
  if (const char* kind = std::getenv("CUDA_DOUBLE")) act_as_a_gpu(vendor, kind);
}
