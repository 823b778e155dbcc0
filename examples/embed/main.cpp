// Runs a policy from a program, and prints the chunk's first action.
#include <sinew/policy.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: embed CHECKPOINT OBSERVATION.json\n");
    return 2;
  }
  try {
    sinew::Policy policy(argv[1]);
    // On a robot, fill in the prompt, the state and the images from its sensors.
    const sinew::Observation observation = sinew::read_observation(argv[2]);
    const sinew::Actions actions = policy.infer(observation);
    for (int i = 0; i < actions.dim; ++i) std::printf("%.6f\n", actions.values[i]);
  } catch (const sinew::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
