// The rules for the host and for kernels on any device.
#include "inspect/profile/advice.h"

#include <fmt/ranges.h>

#include "inspect/profile/rules.h"

namespace sinew::profile {
namespace {

/// Holds one remedy for each Platform.
using Remedies = std::array<const char*, 3>;
const char* remedy_for(const Analysis& a, const Remedies& remedies) { return remedies[static_cast<int>(a.platform)]; }

std::string time_in_steps(const Analysis& a, double time) {
  return fmt::format("{} ({:.0f}% of the steps' time)", as_time(time), 100 * time / std::max(a.wall_time(), 1.0));
}

Tally total_tally(const std::map<std::string, Tally>& tallies) {
  Tally sum;
  for (const auto& [name, tally] : tallies) sum += tally;
  return sum;
}

std::string describe_slowest(const std::map<std::string, Tally>& tallies) {
  std::vector<std::pair<std::string, Tally>> sorted(tallies.begin(), tallies.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second.time; });
  std::vector<std::string> texts;
  for (const auto& [name, tally] : std::span(sorted).first(std::min<std::size_t>(3, sorted.size()))) {
    texts.push_back(
        fmt::format("{} ({} × {})", name, tally.count, as_time(tally.time / static_cast<double>(tally.count))));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

MaybeAdvice check_host_bound(const Analysis& a) {
  // A step also has time before its first kernel and after its last, but the device's figures leave that out.
  const double idle = std::min(a.parts[kInRuntime] + a.parts[kInOperators] + a.parts[kElsewhere], a.total.free);
  // Idle time that other rules explain is left to those rules.
  const double left = idle - a.idle_while_compiling - a.synchronising.time - a.idling.collecting_garbage;
  if (a.kernels.empty() || left < 0.1 * a.total.span() || a.platform == Platform::sinew) return {};
  Tally all;
  for (const KernelGroup& group : a.kernels) all += group.tally;
  std::string evidence = fmt::format(
      "The device is idle for {}{} while it waits for the host to launch work. Its {} kernels take {} on average.",
      as_time(idle), idle < 0.99 * a.total.free ? fmt::format(" of its {} of idle time", as_time(a.total.free)) : "",
      all.count, as_time(all.time / static_cast<double>(all.count)));
  const auto busiest =
      std::ranges::max_element(a.idling.by_operator, {}, [](const auto& entry) { return entry.second; });
  if (busiest != a.idling.by_operator.end()) {
    evidence += fmt::format(" Of the host's operators, {} keeps it waiting longest: {}.", busiest->first.substr(0, 60),
                            as_time(busiest->second));
  }
  // A launch never takes a millisecond, so the host must be doing something else.
  if (left > 1e6 * static_cast<double>(all.count)) {
    return Advice{"host-bound", left, evidence,
                  "Launch overhead cannot explain that much idle time. Leave start-up out of the profile, and record "
                  "stacks to see what the host is doing.",
                  a.idling.longest};
  }
  return Advice{
      "host-bound", left, evidence,
      remedy_for(a, {"Capture the step as a CUDA graph (torch.compile with mode=\"reduce-overhead\"), or use a larger "
                     "batch. Recording stacks and shapes also slows the host.",
                     "Capture the step (torch.npu.graph or TorchAir), bind the process to the NPU's cores "
                     "(CPU_AFFINITY_CONF=1), or use a larger batch. Recording stacks and shapes also slows the host.",
                     ""}),
      a.idling.longest};
}

struct FusedForm {
  const char* rule;
  const char* what;
  const char* on_gpu;
  const char* on_ascend;
  const char* pass;
};

constexpr std::array<FusedForm, kFusions> kFusedForms = {{
    {"fuse-rope", "rotary embeddings run as separate multiplications and additions", "Compile them with torch.compile.",
     "Call torch_npu.npu_rotary_mul.", "rope"},
    {"fuse-norm", "norms run as a separate mean, square root and multiplication",
     "Call torch.nn.functional.rms_norm or layer_norm.", "Call torch_npu.npu_rms_norm.", "add-norm"},
    {"fuse-add-norm", "residual additions run separately from the norm that follows",
     "Compile them with torch.compile.", "Call torch_npu.npu_add_rms_norm or npu_add_layer_norm.", "add-norm"},
    {"fuse-attention", "attention layers write their scores to memory",
     "Call torch.nn.functional.scaled_dot_product_attention.",
     "Call scaled_dot_product_attention with a bool mask, or torch_npu.npu_fusion_attention.", "tiled-attention"},
    {"fuse-qkv", "attention layers compute Q, K and V in three separate matmuls",
     "Concatenate the three weights, and split the result.", "Concatenate the three weights, and split the result.",
     "sibling-linears"},
    {"fuse-gate", "gated activations run separately from their matmuls",
     "Concatenate the gate and up projection weights, and compile the rest with torch.compile.",
     "Concatenate the gate and up projection weights, and call torch_npu.npu_geglu or npu_swiglu.", "epilogues"},
}};

template <Fusion kFusion>
MaybeAdvice check_fusion(const Analysis& a) {
  const Fusible& found = a.fusible[kFusion];
  // A pattern that occurs once per step may only be the model's first or last layer.
  if (found.count < 2 * a.step_count()) return {};
  const FusedForm& form = kFusedForms[kFusion];
  const std::string own = fmt::format("Sinew's {} pass fuses them. Remove it from --disable-pass.", form.pass);
  return Advice{form.rule, found.saving,
                fmt::format("{} {}, which takes {}.", found.count, form.what, as_time(found.time)),
                a.is_of_engine && a.platform != Platform::sinew
                    ? "Sinew fuses them when the device has a fused operator. `sinew doctor` lists the ones in use."
                    : remedy_for(a, {form.on_gpu, form.on_ascend, own.c_str()}),
                found.example};
}

MaybeAdvice check_casts(const Analysis& a) {
  const Tally all = total_tally(a.reshaping);
  if (all.count == 0 || all.time < 0.05 * a.total.computing) return {};
  return Advice{
      "casts-and-transposes", all.time,
      fmt::format("{} kernels only cast, transpose or copy. They take {} of the compute time: {}.", all.count,
                  time_and_share(all.time, a.total.computing), describe_slowest(a.reshaping)),
      remedy_for(a, {"Keep weights and activations in one dtype, and in the layout that the next operator takes.",
                     "Keep weights and activations in one dtype. To avoid TransData, set "
                     "torch.npu.config.allow_internal_format = False.",
                     ""}),
      all.longest};
}

MaybeAdvice check_fallbacks(const Analysis& a) {
  std::map<std::string, Tally> slow = a.fallbacks;
  std::erase_if(slow,
                [](const auto& entry) { return entry.second.time < 20e3 * static_cast<double>(entry.second.count); });
  if (slow.empty()) return {};
  return Advice{"cpu-fallback", total_tally(slow).time,
                fmt::format("These operators run on the AI CPU or the host: {}.", describe_slowest(slow)),
                "The usual cause is an int64 or float64 input, so cast it to int32 or float32 first. Otherwise, use "
                "another operator. `sinew scan` finds the source lines.",
                total_tally(slow).longest};
}

MaybeAdvice check_fragmentation(const Analysis& a) {
  const double unused = a.memory.reserved - a.memory.allocated;
  if (unused < 0.2 * a.memory.reserved || unused < 256 * kMiB || a.platform == Platform::sinew) return {};
  return Advice{
      "fragmentation", a.allocating.time,
      fmt::format("{} are reserved, but at most {} are allocated. {} calls to allocate or free memory take {}.",
                  as_size(a.memory.reserved), as_size(a.memory.allocated), a.allocating.count,
                  as_time(a.allocating.time)),
      remedy_for(a, {"Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, and pad inputs to a few fixed shapes.",
                     "Set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True, and pad inputs to a few fixed shapes.", ""}),
      a.allocating.longest};
}

/// In a weight-gradient matmul, K is the batch size times the number of tokens. The batch size is inferred from another
/// kernel whose first two dimensions multiply to K.
std::string split_k_remedy(const Analysis& a, double k) {
  constexpr double kSplitsK = 27'392;
  std::map<double, double> batches;
  for (const KernelGroup& group : a.kernels) {
    for (const std::vector<double>& dims : parse_shapes(group.shapes)) {
      if (dims.size() == 3 && dims[0] >= 1 && dims[0] * dims[1] == k) {
        batches[dims[0]] += static_cast<double>(group.tally.count);
      }
    }
  }
  if (k >= kSplitsK) return "K is already split. Pad the inner dimensions to multiples of 512 bytes.";
  const std::string start =
      fmt::format("MatMulV3 splits K when it is at least {:.0f}, which keeps its tiles in the L2 cache. ", kSplitsK);
  if (batches.empty()) {
    return start + fmt::format("If K is the batch size times the number of tokens, use a batch {:.2f} times as large.",
                               std::ceil(100 * kSplitsK / k) / 100);
  }
  const double batch = std::ranges::max_element(batches, {}, [](const auto& entry) { return entry.second; })->first;
  return start + fmt::format("K is a batch of {:.0f} times {:.0f} tokens, so use a batch of {:.0f} or more.", batch,
                             k / batch, std::ceil(kSplitsK * batch / k));
}

MaybeAdvice check_memory_bound_matmul(const Analysis& a) {
  MaybeAdvice worst;
  for (const KernelGroup& group : a.kernels) {
    const double time = group.tally.time;
    if (!group.matmul || time < 100e3 * static_cast<double>(group.tally.count)) continue;
    const auto [batch, m, n, k] = *group.matmul;
    const std::string which =
        fmt::format("{} with M = {:.0f}, N = {:.0f} and K = {:.0f} takes {} × {}.", group.label.substr(0, 60), m, n, k,
                    group.tally.count, as_time(time / static_cast<double>(group.tally.count)));
    MaybeAdvice own;
    const char* more_rows = "Compute more samples at once, or keep the weights in a lower precision.";
    if (group.loading >= 0.8 * time && group.multiplying <= 0.7 * time) {
      own = {"", group.loading - group.multiplying,
             which + fmt::format(" It loads data for {:.0f}% of that time, and multiplies for {:.0f}%.",
                                 100 * group.loading / time, 100 * group.multiplying / time),
             more_rows};
      // Splitting K saves no memory traffic when there are fewer rows than one tile holds.
      if (m > 128 && (!worst || own->saving > worst->saving)) own->remedy = split_k_remedy(a, k);
    } else if (m <= 16 && n * k >= 4e6 && k <= 16 * n) {
      own = {"", time / 2, which + " Each weight that it loads is used for at most 16 rows.", more_rows};
    }
    if (own) own->example = group.tally.longest;
    if (own && (!worst || own->saving > worst->saving)) worst = own;
  }
  if (worst) worst->rule = "memory-bound-product";
  return worst;
}

MaybeAdvice check_data_loader(const Analysis& a) {
  const double waiting = a.parts[kLoadingData];
  if (waiting <= 0.05 * a.wall_time()) return {};
  return Advice{
      "data-loader", waiting,
      fmt::format("The device is idle for {} while it waits for the next batch.", time_in_steps(a, waiting)),
      "Give the loader more workers (num_workers, or --workers of `sinew train`), pin its memory, and keep the data on "
      "a local disk.",
      a.longest_loading};
}

MaybeAdvice check_synchronisation(const Analysis& a) {
  // Every step needs two synchronisations: one for its inputs, and one for its result.
  if (a.synchronising.count <= 2 * a.step_count() || a.synchronising.time < 0.01 * a.wall_time()) return {};
  return Advice{"synchronisation", a.synchronising.time,
                fmt::format("The host waits for the device {} times, after which the device idles for {}.",
                            a.synchronising.count, time_in_steps(a, a.synchronising.time)),
                fmt::format("Take .item(), .cpu(), nonzero and printing out of the step, and copy from pinned memory "
                            "with non_blocking=True. Unset {}_LAUNCH_BLOCKING.",
                            a.platform == Platform::ascend ? "ASCEND" : "CUDA"),
                a.synchronising.longest};
}

MaybeAdvice check_compilation(const Analysis& a) {
  if (a.compiling.count == 0 || a.idle_while_compiling < 0.01 * a.wall_time()) return {};
  return Advice{
      "compilation", a.idle_while_compiling,
      fmt::format("{} calls go through the compiler or its cache, and the device waits for them for {}.",
                  a.compiling.count, time_in_steps(a, a.idle_while_compiling)),
      remedy_for(
          a, {"Warm up before measuring, and pad inputs to a few fixed shapes. TORCH_LOGS=recompiles shows the cause.",
              "Call torch.npu.set_compile_mode(jit_compile=False), and set "
              "torch.npu.config.allow_internal_format = False.",
              ""}),
      a.compiling.longest};
}

MaybeAdvice check_dynamic_shapes(const Analysis& a) {
  const Tally& kernels = a.any_shape_kernels;
  // If compiling keeps the device waiting, that rule gives the same remedy.
  if (kernels.count < a.step_count() || check_compilation(a)) return {};
  return Advice{"dynamic-shapes", std::min(a.idle_while_compiling, a.total.free),
                fmt::format("{} kernels have dynamic shapes and do not come ready-built, so a new shape can make CANN "
                            "compile. They take {}.",
                            kernels.count, as_time(kernels.time)),
                "Call torch.npu.set_compile_mode(jit_compile=False), and set "
                "torch.npu.config.allow_internal_format = False.",
                kernels.longest};
}

MaybeAdvice check_garbage_collection(const Analysis& a) {
  if (a.idling.collecting_garbage < 1e6) return {};
  return Advice{
      "garbage-collection", a.idling.collecting_garbage,
      fmt::format("Python collects garbage {} times, during which the device is idle for {}.",
                  a.collecting_garbage.count, time_and_share(a.idling.collecting_garbage, a.total.span())),
      "Call gc.freeze() after the set-up, or gc.disable() and then gc.collect() on all ranks at the same step.",
      a.collecting_garbage.longest};
}

MaybeAdvice check_sync_batch_norm(const Analysis& a) {
  const auto found = a.host.find("SyncBatchNorm");
  if (found == a.host.end() || found->second.tally.count < 20 * a.step_count()) return {};
  const Tally& calls = found->second.tally;
  return Advice{"sync-batch-norm", std::min(calls.time, a.total.free + a.total.exposed()),
                fmt::format("SyncBatchNorm runs {} times, each with a collective, and takes {} on the host.",
                            calls.count, as_time(calls.time)),
                "If each rank's batch is large enough, use plain batch norms: remove convert_sync_batchnorm.",
                calls.longest};
}

std::vector<Rule> general_rules() {
  return {check_host_bound,         check_fusion<kRope>, check_fusion<kNorm>,       check_fusion<kAddNorm>,
          check_fusion<kAttention>, check_fusion<kQkv>,  check_fusion<kGate>,       check_casts,
          check_fallbacks,          check_fragmentation, check_memory_bound_matmul, check_data_loader,
          check_synchronisation,    check_compilation,   check_dynamic_shapes,      check_garbage_collection,
          check_sync_batch_norm};
}

}  // namespace

std::vector<Advice> advise(const Analysis& analysis) {
  std::vector<Advice> all;
  for (const std::vector<Rule>& rules :
       {general_rules(), rules_for_communication(), rules_for_ascend_cores(), rules_for_the_engine()}) {
    for (const Rule rule : rules) {
      if (MaybeAdvice found = rule(analysis)) all.push_back(std::move(*found));
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Advice::saving);
  return all;
}

}  // namespace sinew::profile
