// Interprets the names and shapes of operators on each platform.
#pragma once

#include <array>
#include <vector>

#include "inspect/profile/event.h"

namespace sinew::profile {

/// Parses a number, and returns nothing unless it is the whole text.
std::optional<Index> whole_number(std::string_view text);
std::optional<double> real_number(std::string_view text);
std::int32_t step_number(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Replaces each number with *, so that layers or ranks are grouped together.
std::string fold_numbers(std::string_view text);

/// Each family of operators has a letter, so that a sequence of operators can be matched like a word.
namespace family {
constexpr char kOther = '?';
constexpr char kMatmul = 'M';
constexpr char kSoftmax = 'S';
constexpr char kAttention = 'A';
constexpr char kNorm = 'N';
constexpr char kCast = 'c';
constexpr char kTranspose = 't';
constexpr char kView = 'v';
// The other letters are in kOperatorFamilies.
}  // namespace family

char family_of(std::string_view name);

/// Extracts the type from an Ascend kernel or collective name, such as aclnnMm_MatMulCommon_MatMulV2 or
/// trans_TransData_7.
std::string_view ascend_type_of(std::string_view name);
/// Parses the "Accelerator Core" or "Task Type" column.
Core core_of(std::string_view task_type);
/// The kernels that carry out a collective do not count as computing.
inline bool serves_collective(std::string_view name) {
  return name.ends_with("AicpuKernel") || name.ends_with("AivKernel");
}
/// Says whether a GPU kernel is a collective, of NCCL, RCCL, MSCCL, NVSHMEM or an inference engine.
bool is_collective_kernel(std::string_view name);
/// Classifies a task of an Ascend collective. An RDMA task of at most four bytes is only a signal.
Task task_of(std::string_view name, double bytes);
/// Returns -1 for the numbers that stand for no rank.
inline std::int32_t peer_of(Index rank) { return rank >= 0 && rank < 1'000'000 ? static_cast<std::int32_t>(rank) : -1; }
/// These are the counters of the pipelines that compute or move data in an Ascend core, without the prefix "aic_" or
/// "aiv_".
constexpr std::array kPipelineCounters = {"mac_ratio",  "vec_ratio",  "mte1_ratio",
                                          "mte2_ratio", "mte3_ratio", "fixpipe_ratio"};
inline std::uint16_t blocks_of(double count) { return static_cast<std::uint16_t>(std::clamp(count, 0.0, 65535.0)); }
/// Says whether a task's duration is its transfer time. An RDMA task ends as soon as it is handed over.
inline bool times_its_transfers(std::string_view link) {
  return link.starts_with("HCCS") || link == "PCIE" || link == "SIO";
}
/// Says whether an entry of Ascend's communication matrix should be counted. Besides its sums, the matrix repeats the
/// largest, middle and smallest operations.
inline bool is_sum_of_links(std::string_view name) {
  return !contains(name, "-top") && !contains(name, "-middle") && !contains(name, "-bottom") &&
         !name.starts_with("Total");
}
inline std::uint8_t percent_of(double share) {
  return static_cast<std::uint8_t>(std::lround(100 * std::clamp(share, 0.0, 1.0)));
}
/// Returns the element size of an HCCL or PyTorch dtype, or 0 if the name is unknown.
double bytes_of(std::string_view dtype);

/// Keeps only digits and separators, as in "2,3;3,4", and appends " -> " and the outputs if there are any.
std::string join_shapes(std::string_view inputs, std::string_view outputs = {});
/// Parses the input shapes, or the output shapes. Tensors with no dimensions are left out.
std::vector<std::vector<double>> parse_shapes(std::string_view shapes, bool of_outputs = false);

struct MatmulShape {
  double batch = 1;
  double m = 0;
  double n = 0;
  double k = 0;

  double flops() const { return 2 * batch * m * n * k; }
};

/// Returns nothing unless the shapes fit a matmul.
std::optional<MatmulShape> matmul_shape_of(std::string_view shapes);

}  // namespace sinew::profile
