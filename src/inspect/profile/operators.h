// What the names and shapes of operators tell, on each platform.
#pragma once

#include <vector>

#include "inspect/profile/event.h"

namespace sinew::profile {

/// Of all the text, or else nothing.
std::optional<Index> whole_number(std::string_view text);
std::optional<double> real_number(std::string_view text);
std::int32_t step_number(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// With * for each number, so that layers or ranks fall together.
std::string fold_numbers(std::string_view text);

/// A letter for what an operator does, so that a run of operators is a word.
namespace family {
constexpr char kOther = '?';
constexpr char kProduct = 'M';
constexpr char kSoftmax = 'S';
constexpr char kAttention = 'A';
constexpr char kNorm = 'N';
constexpr char kCast = 'c';
constexpr char kTranspose = 't';
constexpr char kView = 'v';
// The others are in kFamilies.
}  // namespace family

char family_of(std::string_view name);

/// An Ascend kernel's or collective's type, from a name such as aclnnMm_MatMulCommon_MatMulV2 or trans_TransData_7.
std::string_view ascend_type_of(std::string_view name);
/// By "Accelerator Core" or "Task Type".
Core core_of(std::string_view task_type);
/// The kernels that carry out a collective do not count as computing.
inline bool serves_collective(std::string_view name) {
  return name.ends_with("AicpuKernel") || name.ends_with("AivKernel");
}
/// An RDMA task lasts only until it is handed over.
inline bool times_its_transfers(std::string_view link) {
  return link.starts_with("HCCS") || link == "PCIE" || link == "SIO";
}
/// Whether an entry of the vendor's matrix of links counts. Beside its sums, it lists the largest, the middle and the
/// smallest operations again.
inline bool is_sum_of_links(std::string_view name) {
  return !contains(name, "-top") && !contains(name, "-middle") && !contains(name, "-bottom") &&
         !name.starts_with("Total");
}
inline std::uint8_t percent_of(double share) {
  return static_cast<std::uint8_t>(std::lround(100 * std::clamp(share, 0.0, 1.0)));
}
/// Of an element, by HCCL's or PyTorch's name. 0 if it is not known.
double bytes_of(std::string_view dtype);

/// Only the digits and separators: "2,3;3,4", then " -> " and the outputs if there are any.
std::string join_shapes(std::string_view inputs, std::string_view outputs = {});
/// Those of the inputs, or of the outputs. A tensor with no sizes is left out.
std::vector<std::vector<double>> parse_shapes(std::string_view shapes, bool of_outputs = false);

struct Product {
  double batch = 1;
  double m = 0;
  double n = 0;
  double k = 0;

  double flops() const { return 2 * batch * m * n * k; }
};

/// Nothing, unless the shapes fit each other.
std::optional<Product> product_of(std::string_view shapes);

}  // namespace sinew::profile
