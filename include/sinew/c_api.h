/* Sinew's C interface, for programs and languages that cannot use the C++ one. It needs C99. */
#ifndef SINEW_C_API_H
#define SINEW_C_API_H

/* NOLINTBEGIN: the linter's rules are for C++. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A loaded checkpoint, with one robot's session. Calls from several threads run one at a time. */
typedef struct sinew_policy sinew_policy;

/* A loading option, such as {"precision", "int8"}. The names are the fields of the C++ Options. To give a list, repeat
   the name. */
typedef struct sinew_option {
  const char* name;
  const char* value;
} sinew_option;

typedef struct sinew_info {
  const char* model;
  const char* const* cameras;
  int camera_count;
  int state_dim;
  int action_dim;
  int horizon;      /* The number of actions in a chunk. */
  int action_steps; /* The number of those that LeRobot executes before it asks again. */
} sinew_info;

/* An 8-bit RGB image, stored row by row from the top with no padding. */
typedef struct sinew_image {
  const char* camera;
  int width;
  int height;
  const uint8_t* rgb;
} sinew_image;

/* Set the members that you do not use to zero. */
typedef struct sinew_observation {
  const char* prompt;
  const float* state;
  size_t state_size;
  const sinew_image* images;
  size_t image_count;
  /* If this is null, successive calls use the seeds 0, 1, 2 and so on. */
  const uint64_t* seed;
  /* For real-time chunking, these are the previous chunk's unexecuted actions, and the number of them that the robot
     executes before the new chunk arrives. */
  const float* remaining;
  size_t remaining_actions;
  int delay;
} sinew_observation;

const char* sinew_version(void);

/* Returns the cause of this thread's last failure. The text is valid until its next failure. */
const char* sinew_last_error(void);

/* Returns null on failure. Warnings go to standard error. */
sinew_policy* sinew_policy_load(const char* checkpoint, const sinew_option* options, size_t option_count);
void sinew_policy_free(sinew_policy* policy);

/* The result lives as long as the policy. */
const sinew_info* sinew_policy_info(const sinew_policy* policy);

/* Writes horizon * action_dim floats to `actions`, which has room for `capacity`. Returns 0 on success, 2 for bad
   input, and 3 for a failure of the machine. The policy stays usable after bad input. */
int sinew_policy_infer(sinew_policy* policy, const sinew_observation* observation, float* actions, size_t capacity);

/* Starts a new episode. It returns what sinew_policy_infer does. */
int sinew_policy_reset(sinew_policy* policy);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
