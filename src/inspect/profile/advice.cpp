// One small function for each rule. docs/profiling.md has their thresholds.
#include "inspect/profile/advice.h"

#include <fmt/ranges.h>

#include "inspect/units.h"

namespace sinew::profile {
namespace {

using Found = std::optional<Advice>;

/// For each Platform.
using Remedies = std::array<const char*, 3>;
const char* remedy_for(const Analysis& a, const Remedies& remedies) { return remedies[static_cast<int>(a.platform)]; }

std::string of_time(double part, double whole) {
  return fmt::format("{} ({:.0f}%)", as_time(part), 100 * part / std::max(whole, 1.0));
}

Tally sum_of(const std::map<std::string, Tally>& tallies) {
  Tally sum;
  for (const auto& [name, tally] : tallies) sum += tally;
  return sum;
}

std::string largest_of(const std::map<std::string, Tally>& tallies) {
  std::vector<std::pair<std::string, Tally>> sorted(tallies.begin(), tallies.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second.time; });
  std::vector<std::string> texts;
  for (const auto& [name, tally] : std::span(sorted).first(std::min<std::size_t>(3, sorted.size()))) {
    texts.push_back(
        fmt::format("{} ({} × {})", name, tally.count, as_time(tally.time / static_cast<double>(tally.count))));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

Found host_bound(const Analysis& a) {
  const double idle = a.parts[kInRuntime] + a.parts[kInOperators] + a.parts[kElsewhere];
  // What the other rules explain is theirs.
  const double left = idle - a.idle_while_compiling - a.synchronising.time;
  if (a.kernels.empty() || left < 0.1 * a.wall_time() || a.platform == Platform::sinew) return {};
  Tally all;
  for (const KernelGroup& group : a.kernels) all += group.tally;
  std::string evidence =
      fmt::format("The device idles for {} with no data to wait for. Its {} kernels take {} on average.",
                  of_time(idle, a.wall_time()), all.count, as_time(all.time / static_cast<double>(all.count)));
  const auto busiest = std::ranges::max_element(a.host, {}, [](const auto& entry) { return entry.second.self_time; });
  if (busiest != a.host.end()) {
    evidence += fmt::format(" The host spends the most in {}: {}.", busiest->first.substr(0, 60),
                            as_time(busiest->second.self_time));
  }
  // No launch takes a millisecond.
  if (left > 1e6 * static_cast<double>(all.count)) {
    return Advice{"host-bound", left, evidence,
                  "That is too long for launching them. Leave start-up out of the profile, and record stacks to see "
                  "what the host does."};
  }
  return Advice{
      "host-bound", left, evidence,
      remedy_for(a, {"Capture the step as a CUDA graph (torch.compile with mode=\"reduce-overhead\"), or take a larger "
                     "batch. Recording stacks and shapes also slows the host.",
                     "Capture the step (torch.npu.graph or TorchAir), bind the process to the NPU's cores "
                     "(CPU_AFFINITY_CONF=1), or take a larger batch. Recording stacks and shapes also slows the host.",
                     ""})};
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
    {"fuse-norm", "norms run as a mean, a root and a multiplication",
     "Call torch.nn.functional.rms_norm or layer_norm.", "Call torch_npu.npu_rms_norm.", "add-norm"},
    {"fuse-add-norm", "residual additions run apart from the norm that follows", "Compile them with torch.compile.",
     "Call torch_npu.npu_add_rms_norm or npu_add_layer_norm.", "add-norm"},
    {"fuse-attention", "attentions write their scores to memory",
     "Call torch.nn.functional.scaled_dot_product_attention.",
     "Call scaled_dot_product_attention with a bool mask, or torch_npu.npu_fusion_attention.", "tiled-attention"},
    {"fuse-qkv", "attentions compute Q, K and V in three products",
     "Concatenate the three weights, and split the result.", "Concatenate the three weights, and split the result.",
     "sibling-linears"},
    {"fuse-gate", "gated activations run apart from their products",
     "Concatenate the gate's and the up weight, and compile the rest with torch.compile.",
     "Concatenate the gate's and the up weight, and call torch_npu.npu_geglu or npu_swiglu.", "epilogues"},
}};

template <Fusion kFusion>
Found fusible(const Analysis& a) {
  const Fusible& found = a.fusible[kFusion];
  // Once in a step may be a model's first or last layer.
  if (found.count < 2 * a.step_count()) return {};
  const FusedForm& form = kFusedForms[kFusion];
  const std::string own = fmt::format("Sinew's pass {} fuses them: leave it out of --disable-pass.", form.pass);
  return Advice{form.rule, found.saving, fmt::format("{} {}, in {}.", found.count, form.what, as_time(found.time)),
                a.is_of_engine && a.platform != Platform::sinew
                    ? "Sinew fuses them where the device has an operator for that. `sinew doctor` lists those in use."
                    : remedy_for(a, {form.on_gpu, form.on_ascend, own.c_str()})};
}

Found casts(const Analysis& a) {
  const Tally all = sum_of(a.reshaping);
  if (all.count == 0 || all.time < 0.05 * a.total.computing) return {};
  return Advice{
      "casts-and-transposes", all.time,
      fmt::format("{} kernels only cast, transpose or copy, in {} of the computing: {}.", all.count,
                  of_time(all.time, a.total.computing), largest_of(a.reshaping)),
      remedy_for(a, {"Keep weights and activations in one dtype, and in the layout that the next operator takes.",
                     "Keep weights and activations in one dtype. Against TransData, set "
                     "torch.npu.config.allow_internal_format = False.",
                     ""})};
}

Found fallbacks(const Analysis& a) {
  std::map<std::string, Tally> slow = a.fallbacks;
  std::erase_if(slow,
                [](const auto& entry) { return entry.second.time < 20e3 * static_cast<double>(entry.second.count); });
  if (slow.empty()) return {};
  return Advice{"cpu-fallback", sum_of(slow).time,
                fmt::format("These run on the AI CPU or the host: {}.", largest_of(slow)),
                "The usual cause is int64 or float64: cast to int32 or float32 before. Else use another operator; "
                "`sinew scan` finds their lines."};
}

Found fragmentation(const Analysis& a) {
  const double unused = a.memory.reserved - a.memory.allocated;
  if (unused < 0.2 * a.memory.reserved || unused < 256 * kMiB || a.platform == Platform::sinew) return {};
  return Advice{
      "fragmentation", a.allocating.time,
      fmt::format("{} are reserved, but at most {} allocated. {} calls for memory take {}.", as_size(a.memory.reserved),
                  as_size(a.memory.allocated), a.allocating.count, as_time(a.allocating.time)),
      remedy_for(a, {"Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, and pad to a few shapes.",
                     "Set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True, and pad to a few shapes.", ""})};
}

/// In a weight's gradient, K is the batch times the tokens. Another kernel's first two sizes tell which.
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
  if (k >= kSplitsK) return "K is split already. Pad the inner sizes to multiples of 512 bytes.";
  const std::string start = fmt::format("MatMulV3 splits K from {:.0f} on, which keeps its tiles in L2. ", kSplitsK);
  if (batches.empty()) {
    return start + fmt::format("If K is the batch times the tokens, that takes {:.2f} times the batch.",
                               std::ceil(100 * kSplitsK / k) / 100);
  }
  const double batch = std::ranges::max_element(batches, {}, [](const auto& entry) { return entry.second; })->first;
  return start + fmt::format("K is a batch of {:.0f} times {:.0f} tokens, so take a batch of {:.0f} or more.", batch,
                             k / batch, std::ceil(kSplitsK * batch / k));
}

Found memory_bound_product(const Analysis& a) {
  Found worst;
  for (const KernelGroup& group : a.kernels) {
    const double time = group.tally.time;
    if (!group.product || time < 100e3 * static_cast<double>(group.tally.count)) continue;
    const auto [batch, m, n, k] = *group.product;
    const std::string which =
        fmt::format("{} with M = {:.0f}, N = {:.0f} and K = {:.0f} takes {} × {}.", group.label.substr(0, 60), m, n, k,
                    group.tally.count, as_time(time / static_cast<double>(group.tally.count)));
    Found own;
    const char* more_rows = "Compute more samples at once, or keep the weights in a narrower type.";
    if (group.loading >= 0.8 * time && group.multiplying <= 0.7 * time) {
      own = {"", group.loading - group.multiplying,
             which + fmt::format(" It loads for {:.0f}% of that, and multiplies for {:.0f}%.",
                                 100 * group.loading / time, 100 * group.multiplying / time),
             more_rows};
      // With fewer rows than a tile has, splitting K saves no load.
      if (m > 128 && (!worst || own->saving > worst->saving)) own->remedy = split_k_remedy(a, k);
    } else if (m <= 16 && n * k >= 4e6 && k <= 16 * n) {
      own = {"", time / 2, which + " Each weight that it loads serves at most 16 rows.", more_rows};
    }
    if (own && (!worst || own->saving > worst->saving)) worst = own;
  }
  if (worst) worst->rule = "memory-bound-product";
  return worst;
}

Found data_loader(const Analysis& a) {
  const double waiting = a.parts[kLoadingData];
  if (waiting <= 0.05 * a.wall_time()) return {};
  return Advice{
      "data-loader", waiting,
      fmt::format("Nothing computes for {} while the next batch is awaited.", of_time(waiting, a.wall_time())),
      "Give the loader more workers (num_workers, or --workers of `sinew train`), pin its memory, and keep the data on "
      "a local disk."};
}

Found synchronisation(const Analysis& a) {
  // A step needs one for its inputs, and one for its result.
  if (a.synchronising.count <= 2 * a.step_count() || a.synchronising.time < 0.01 * a.wall_time()) return {};
  return Advice{"synchronisation", a.synchronising.time,
                fmt::format("The host waits for the device {} times, after which the device idles for {}.",
                            a.synchronising.count, of_time(a.synchronising.time, a.wall_time())),
                fmt::format("Take .item(), .cpu(), nonzero and printing out of the step, and copy from pinned memory "
                            "with non_blocking=True. Unset {}_LAUNCH_BLOCKING.",
                            a.platform == Platform::ascend ? "ASCEND" : "CUDA")};
}

Found compilation(const Analysis& a) {
  if (a.compiling.count == 0 || a.idle_while_compiling < 0.01 * a.wall_time()) return {};
  return Advice{
      "compilation", a.idle_while_compiling,
      fmt::format("{} calls compile while the profile runs, and the device waits for {}.", a.compiling.count,
                  of_time(a.idle_while_compiling, a.wall_time())),
      remedy_for(a, {"Warm up before measuring, and pad to a few shapes. TORCH_LOGS=recompiles tells the cause.",
                     "Call torch.npu.set_compile_mode(jit_compile=False), and set "
                     "torch.npu.config.allow_internal_format = False.",
                     ""})};
}

Found exposed_communication(const Analysis& a) {
  if (a.total.exposed() <= 0.1 * a.total.span()) return {};
  return Advice{
      "exposed-communication", a.total.exposed(),
      fmt::format("Collectives run with no computing beside them for {}. That includes waiting for the other ranks.",
                  of_time(a.total.exposed(), a.total.span())),
      "Look for a slow rank first. Then overlap the collectives with the backward pass, or accumulate more batches "
      "between them."};
}

Found small_packets(const Analysis& a) {
  const Tally& small = a.small_collectives;
  Index all = 0;
  for (const auto& [name, collective] : a.collectives) all += collective.tally.count;
  if (small.count < 4 * a.step_count() || 5 * small.count < all) return {};
  return Advice{
      "small-packets",
      std::min(small.time, a.total.exposed()) *
          (1 - static_cast<double>(a.step_count()) / static_cast<double>(small.count)),
      fmt::format("{} of the {} collectives carry less than 1 MiB, in {}.", small.count, all, as_time(small.time)),
      "Join them: raise DDP's bucket_cap_mb, shard in larger units, and reduce all metrics in one tensor."};
}

constexpr std::array kRules = {host_bound,          fusible<kRope>, fusible<kNorm>,        fusible<kAddNorm>,
                               fusible<kAttention>, fusible<kQkv>,  fusible<kGate>,        casts,
                               fallbacks,           fragmentation,  memory_bound_product,  data_loader,
                               synchronisation,     compilation,    exposed_communication, small_packets};

}  // namespace

std::vector<Advice> advise(const Analysis& analysis) {
  std::vector<Advice> all;
  for (const auto rule : kRules) {
    if (Found found = rule(analysis)) all.push_back(std::move(*found));
  }
  std::ranges::stable_sort(all, std::greater(), &Advice::saving);
  return all;
}

}  // namespace sinew::profile
