#include "inspect/profile/operators.h"

#include <array>
#include <charconv>
#include <numeric>

#include "base/text.h"

namespace sinew::profile {
namespace {

/// The operator names are in lower case, without a namespace, underscores or a version suffix.
constexpr auto kOperatorFamilies = std::to_array<std::pair<char, std::string_view>>({
    {family::kMatmul, " matmul batchmatmul mm bmm addmm baddbmm linear gatedlinear gemm einsum scores mix "},
    {family::kSoftmax, " softmax safesoftmax "},
    {family::kNorm, " rmsnorm npurmsnorm fusedrmsnorm layernorm nativelayernorm "},
    {family::kCast, " cast to tocopy typeas npudtypecast "},
    {family::kTranspose, " transpose transposed transdata permute contiguous clone copy npuformatcast "},
    {family::kView,
     " view viewas reshape slice sliced stridedslice stridedsliced asstrided select narrow chunk split t expand "
     "unsqueeze squeeze flatten unflatten empty emptylike detach size unsafeview resulttype "},
    {'*', " mul muls multiply "},
    {'+', " add adds "},
    {'-', " sub subs "},
    {'/', " div divs realdiv "},
    {'n', " neg "},
    {'j', " cat concat concatd "},
    {'R', " rotatehalf "},
    {'m', " mean reducemean reducemeand var "},
    {'r', " rsqrt sqrt "},
    {'g', " gelu fastgelu silu swish activate "},
    {'k', " maskedfill where dropout dropoutdomask "},
});

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }

double element_count(const std::vector<double>& dims) {
  return std::reduce(dims.begin(), dims.end(), 1.0, std::multiplies());
}

template <class Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<Index> whole_number(std::string_view text) { return parse_whole_text<Index>(text); }

std::optional<double> real_number(std::string_view text) {
  const std::optional<double> number = parse_whole_text<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::int32_t step_number(std::string_view text) {
  const double number = real_number(text).value_or(kNoStep);
  return number >= 0 && number <= INT32_MAX ? static_cast<std::int32_t>(number) : kNoStep;
}

std::string fold_numbers(std::string_view text) {
  std::string folded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!is_ascii_digit(text[i]) || i == 0 || !is_ascii_digit(text[i - 1])) {
      folded += is_ascii_digit(text[i]) ? '*' : text[i];
    }
  }
  return folded;
}

char family_of(std::string_view name) {
  // Sinew's Norm is a normalisation layer, whereas aten::norm is a vector norm.
  if (name == "Norm") return family::kNorm;
  std::string word = ascii_lower(name);
  const bool is_backward = contains(word, "grad") || contains(word, "backward");
  if (contains(word, "gemm") || contains(word, "gemv") || contains(word, "nvjet")) return family::kMatmul;
  if (is_backward) return family::kOther;
  if (contains(word, "attention") || contains(word, "flash") || contains(word, "fmha")) return family::kAttention;
  if (contains(word, "softmax_warp_forward") || contains(word, "cunn_softmaxforward")) return family::kSoftmax;
  if (word.starts_with("aten::") || word.starts_with("npu::")) word.erase(0, word.find(':') + 2);
  std::erase(word, '_');
  if (word.size() > 2 && is_ascii_digit(word.back()) && word[word.size() - 2] == 'v') word.resize(word.size() - 2);
  for (const auto& [letter, words] : kOperatorFamilies) {
    if (!word.empty() && contains(words, " " + word + " ")) return letter;
  }
  return family::kOther;
}

std::string_view ascend_type_of(std::string_view name) {
  const std::string_view whole = name;
  name.remove_prefix(name.rfind('/') + 1);
  if (name.starts_with("aclnn")) return name.substr(name.rfind('_') + 1);
  if (name.starts_with("trans_")) name.remove_prefix(6);
  name = name.substr(0, name.find("-op"));
  std::size_t size = name.find_last_not_of("0123456789_") + 1;
  // A serial number may follow the version digit directly, as in MatMulV21.
  if (size != 0 && size < name.size() && name[size - 1] == 'V' && is_ascii_digit(name[size])) ++size;
  return size == 0 ? whole : name.substr(0, size);
}

bool is_collective_kernel(std::string_view name) {
  // Template arguments name the parts of a kernel, and Triton names a kernel after every node that it fuses.
  std::string word = ascii_lower(name.substr(0, name.find('<')));
  word.resize(std::min(word.size(), word.find('(', word.rfind("(anonymous") + 1)));
  std::erase(word, '_');
  constexpr std::array kParts = {"nccl",      "rccl",      "msccl",         "nvshmem",  "crossdevicereduce",
                                 "allreduce", "allgather", "reducescatter", "alltoall", "deepep::"};
  return !word.starts_with("triton") &&
         std::ranges::any_of(kParts, [&](const char* part) { return contains(word, part); });
}

Task task_of(std::string_view name, double bytes) {
  if (is_one_of(name, {"Notify_Wait", "Notify Wait"})) return Task::wait;
  return name == "RDMASend" && bytes > 4 ? Task::rdma_payload : Task::other;
}

Core core_of(std::string_view task_type) {
  if (is_one_of(task_type, {"AI_CORE", "KERNEL_AICORE"})) return Core::cube;
  if (is_one_of(task_type, {"AI_VECTOR_CORE", "KERNEL_AIVEC", "AIV"})) return Core::vector;
  if (contains(task_type, "MIX_AI")) return Core::mixed;
  return is_one_of(task_type, {"AI_CPU", "KERNEL_AICPU"}) ? Core::ai_cpu : Core::unknown;
}

double bytes_of(std::string_view dtype) {
  const std::optional<Index> bits = whole_number(dtype.substr(dtype.find_last_not_of("0123456789") + 1));
  if (bits) return static_cast<double>(*bits) / 8;
  if (is_one_of(dtype, {"Double", "Long"})) return 8;
  if (is_one_of(dtype, {"Float", "Int"})) return 4;
  if (is_one_of(dtype, {"Half", "Short"})) return 2;
  return is_one_of(dtype, {"Byte", "Char", "Bool"}) ? 1 : 0;
}

std::string join_shapes(std::string_view inputs, std::string_view outputs) {
  const auto cleaned = [](std::string_view given) {
    std::string text;
    std::ranges::copy_if(given, std::back_inserter(text),
                         [](char c) { return is_ascii_digit(c) || c == ',' || c == ';' || c == '-'; });
    text.resize(text.find_last_not_of(";,") + 1);
    return text;
  };
  const std::string results = cleaned(outputs);
  return results.empty() ? cleaned(inputs) : cleaned(inputs) + " -> " + results;
}

std::vector<std::vector<double>> parse_shapes(std::string_view shapes, bool of_outputs) {
  const std::size_t arrow = std::min(shapes.find(" -> "), shapes.size());
  shapes = of_outputs ? shapes.substr(std::min(arrow + 4, shapes.size())) : shapes.substr(0, arrow);
  std::vector<std::vector<double>> tensors(1);
  while (!shapes.empty()) {
    const std::size_t end = std::min(shapes.find_first_of(",;"), shapes.size());
    if (const auto size = whole_number(shapes.substr(0, end))) tensors.back().push_back(static_cast<double>(*size));
    if (end < shapes.size() && shapes[end] == ';') tensors.emplace_back();
    shapes.remove_prefix(std::min(end + 1, shapes.size()));
  }
  std::erase_if(tensors, [](const auto& dims) { return dims.empty(); });
  return tensors;
}

std::optional<MatmulShape> matmul_shape_of(std::string_view shapes) {
  std::vector<std::vector<double>> inputs = parse_shapes(shapes);
  const std::vector<std::vector<double>> outputs = parse_shapes(shapes, /*of_outputs=*/true);
  std::erase_if(inputs,
                [](const auto& dims) { return dims.size() < 2 || dims.size() > 8 || std::ranges::min(dims) < 1; });
  if (inputs.size() < 2) return std::nullopt;
  if (outputs.empty()) {
    // PyTorch's operands come after the bias, and are never transposed.
    const auto& [a, b] = std::tie(inputs[inputs.size() - 2], inputs.back());
    const auto [k, n] = std::pair(a.back(), b.back());
    if (b[b.size() - 2] != k) return std::nullopt;
    const double batch = element_count(b) / k / n;
    return MatmulShape{batch, element_count(a) / k / batch, n, k};
  }
  if (outputs[0].size() > 8 || std::ranges::min(outputs[0]) < 1) return std::nullopt;
  const auto& [a, b, result] = std::tie(inputs[0], inputs[1], outputs[0]);
  const double n = result.back();
  const double k = element_count(a) * n / element_count(result);
  const auto is_last_two = [](const std::vector<double>& dims, double one, double other) {
    return std::minmax(dims.back(), dims[dims.size() - 2]) == std::minmax(one, other);
  };
  if (!is_last_two(b, k, n) || (a.back() != k && a[a.size() - 2] != k)) return std::nullopt;
  const double batch = element_count(b) / k / n;
  return MatmulShape{batch, element_count(result) / n / batch, n, k};
}

}  // namespace sinew::profile
