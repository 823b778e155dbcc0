#include "inspect/profile/rules.h"

namespace sinew::profile {
namespace {

double time_in(const Analysis& a, const char* stage) { return a.phases.contains(stage) ? a.phases.at(stage) : 0; }
std::string per_call(const Analysis& a, double time) {
  const auto calls = static_cast<double>(a.step_count());
  return time_and_share(time / calls, a.wall_time() / calls);
}

MaybeAdvice check_precision(const Analysis& a) {
  if (!a.engine || a.engine->faster_precision.empty() || a.engine->speedup < 1.2) return {};
  double matmuls = 0;
  for (const KernelGroup& group : a.kernels) {
    if (contains(group.label, "Linear") || group.label == "Convolution") matmuls += group.tally.time;
  }
  if (matmuls == 0) return {};
  return Advice{
      "precision", matmuls * (1 - 1 / a.engine->speedup),
      fmt::format("The matmuls take {} of a call in {}. This CPU's peak speed is {:.1f} times as high in {}.",
                  per_call(a, matmuls), a.engine->precision, a.engine->speedup, a.engine->faster_precision),
      fmt::format("Give --precision {}, and check the actions with `sinew verify`.", a.engine->faster_precision)};
}

MaybeAdvice check_denoising_steps(const Analysis& a) {
  const double time = time_in(a, "denoising");
  if (!a.engine || a.engine->steps < 4 || time < 0.05 * a.wall_time()) return {};
  const double fewer = std::ceil(a.engine->steps / 2);
  return Advice{
      "denoising-steps", time * (1 - fewer / a.engine->steps),
      fmt::format("The {:.0f} denoising steps take {} of a call.", a.engine->steps, per_call(a, time)),
      fmt::format("Try --steps {:.0f}. That changes the actions, and `sinew tune` shows by how much.", fewer)};
}

MaybeAdvice check_cameras(const Analysis& a) {
  if (!a.engine || a.engine->cameras < 2) return {};
  // The images are also most of the prefix.
  const double time = time_in(a, "vision") + time_in(a, "prefix");
  return Advice{
      "cameras", time / a.engine->cameras,
      fmt::format("The {:.0f} cameras and the prompt take {} of a call.", a.engine->cameras, per_call(a, time)),
      "If `sinew info` lists a camera as optional, try --ignore-camera. That changes the actions, and `sinew "
      "tune` shows by how much."};
}

MaybeAdvice check_threads(const Analysis& a) {
  if (!a.engine || a.engine->threads == a.engine->cores || std::min(a.engine->threads, a.engine->cores) < 1) return {};
  const auto [fewer, more] = std::minmax(a.engine->threads, a.engine->cores);
  // Threads that share a core cost far less than their number suggests.
  const double share = a.engine->threads < a.engine->cores ? 1 - fewer / more : 0.1;
  return Advice{"threads", a.total.computing * share,
                fmt::format("The number of threads is {:.0f}, but the policy may use {:.0f} physical cores.",
                            a.engine->threads, a.engine->cores),
                fmt::format("Give --threads {:.0f}, unless other programs need those cores.", a.engine->cores)};
}

}  // namespace

std::vector<Rule> rules_for_the_engine() {
  return {check_precision, check_denoising_steps, check_cameras, check_threads};
}

}  // namespace sinew::profile
