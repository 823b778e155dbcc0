/* Runs the demo policy from a C program, and prints the chunk's first action. */
#include <sinew/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSide = 64 };

int main(void) {
  const sinew_option options[] = {{"threads", "1"}};
  sinew_policy* policy = sinew_policy_load("demo", options, 1);
  if (policy == NULL) {
    fprintf(stderr, "error: %s\n", sinew_last_error());
    return 2;
  }
  const sinew_info* info = sinew_policy_info(policy);

  /* On a robot, fill in the state and the images from its sensors. */
  const float state[] = {0.0F, 1.2F, -1.7F, 0.0F};
  static uint8_t pixels[kSide * kSide * 3];
  memset(pixels, 128, sizeof pixels);
  const sinew_image image = {info->cameras[0], kSide, kSide, pixels};
  const sinew_observation observation = {
      .prompt = "pick up the red block", .state = state, .state_size = 4, .images = &image, .image_count = 1};

  const size_t size = (size_t)info->horizon * (size_t)info->action_dim;
  float* actions = malloc(size * sizeof(float));
  const int status = sinew_policy_infer(policy, &observation, actions, size);
  if (status != 0) fprintf(stderr, "error: %s\n", sinew_last_error());
  for (int i = 0; status == 0 && i < info->action_dim; ++i) printf("%.6f\n", actions[i]);
  free(actions);
  sinew_policy_free(policy);
  return status;
}
