// Compiles the CUDA kernels for the host, with the mock headers in include/.
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#include <tensor_cores.h>

// NOLINTBEGIN(bugprone-suspicious-include)
#include "backends/torch/module/cuda/attention.cu"
#include "backends/torch/module/cuda/linear.cu"
#include "backends/torch/module/cuda/rows.cu"
// NOLINTEND(bugprone-suspicious-include)

extern "C" __attribute__((visibility("default"))) long cuda_on_host_launches() { return cuda_on_host::launches; }
