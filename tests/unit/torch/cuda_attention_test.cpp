// Runs the split-key attention on the host, and compares it with the float64 oracle.
#include <gtest/gtest.h>

#include <numeric>

#include "graph/builder.h"
#include "torch/cuda_operand.h"

namespace sinew::testing {
namespace {

struct AttentionShape {
  cuda::Type type;
  bool is_aligned;
  int rows;
  int heads;
  int key_heads;
  int head_size;
  bool rotates;
  bool is_causal;
  /// With RoPE or a causal mask, the last segment is the queries' own, and has `rows` keys.
  std::vector<int> capacities;
};

class AttentionTrial {
 public:
  AttentionTrial(Random& random, const AttentionShape& shape)
      : shape_(shape),
        total_(std::reduce(shape.capacities.begin(), shape.capacities.end())),
        queries_(random, {shape.rows, shape.heads * shape.head_size, shape.type}, shape.is_aligned),
        out_(random, {shape.rows, shape.heads * shape.head_size, shape.type}, shape.is_aligned),
        keys_(random, {total_, shape.key_heads * shape.head_size, shape.type}, shape.is_aligned),
        values_(random, {total_, shape.key_heads * shape.head_size, shape.type}, shape.is_aligned),
        new_keys_(random, {shape.rows, shape.key_heads * shape.head_size, shape.type}, shape.is_aligned),
        new_values_(random, {shape.rows, shape.key_heads * shape.head_size, shape.type}, shape.is_aligned),
        cos_(random, {shape.rows, shape.head_size, cuda::Type::f32, true, false, 0.7F}, shape.is_aligned),
        sin_(random, {shape.rows, shape.head_size, cuda::Type::f32, true, false, 0.7F}, shape.is_aligned) {}

  /// `lengths` is [sample, segment]. Their padding becomes NaN, so each call's lengths may only be shorter.
  void expect_right(const std::vector<std::int32_t>& lengths) {
    cuda::SplitAttention a{.queries = queries_.matrix,
                           .keys = keys_.matrix,
                           .values = values_.matrix,
                           .out = out_.matrix,
                           .rows = shape_.rows,
                           .heads = shape_.heads,
                           .key_heads = shape_.key_heads,
                           .head_size = shape_.head_size,
                           .is_causal = shape_.is_causal,
                           .segments = segments(),
                           .lengths = lengths.data()};
    std::ranges::copy(shape_.capacities, a.capacities);
    if (shape_.rotates) {
      std::tie(a.cos, a.sin, a.new_keys, a.new_values) =
          std::tie(cos_.matrix, sin_.matrix, new_keys_.matrix, new_values_.matrix);
    }
    const cuda::Workspace sizes = workspace_of(Operand::kBatch, a);
    std::vector<float> results(sizes.results, kPoison);
    arrivals_.resize(sizes.arrivals);
    a.results = results.data();
    a.arrivals = arrivals_.data();
    std::vector<Table> expected;
    for (int sample = 0; sample < Operand::kBatch; ++sample) {
      expected.push_back(
          poison_and_evaluate(sample, std::span(lengths).subspan(std::size_t{1} * sample * segments(), segments())));
    }

    ASSERT_EQ(launch({nullptr, Operand::kBatch}, a), nullptr);
    // The rotated operands, the weights and the result are each rounded once.
    const double tolerance = 1e-5 + (shape_.rotates ? 8 : 4) * rounding_of(shape_.type);
    for (int sample = 0; sample < Operand::kBatch; ++sample) {
      const Table actual = out_.table(sample);
      for (int row = 0; row < shape_.rows; ++row) {
        for (std::size_t i = 0; i < actual[row].size(); ++i) {
          ASSERT_NEAR(actual[row][i], expected[sample][row][i], tolerance)
              << "row " << row << ", column " << i << ", lengths " << ::testing::PrintToString(lengths);
        }
      }
    }
  }

 private:
  static constexpr float kPoison = std::numeric_limits<float>::quiet_NaN();

  int segments() const { return static_cast<int>(shape_.capacities.size()); }

  Table poison_and_evaluate(int sample, std::span<const std::int32_t> lengths) const {
    graph::Builder g;
    std::vector<Table> given;
    const auto input = [&](const Table& table, int first, int count) {
      given.emplace_back(table.begin() + first, table.begin() + first + count);
      return g.input("", {count}, std::ssize(table[0]));
    };
    const auto whole = [&](const Operand& operand) { return input(operand.table(sample), 0, shape_.rows); };
    const auto turned = [&](graph::Value x) {
      if (!shape_.rotates) return x;
      const graph::Value cos = whole(cos_);
      return rope(x, cos, whole(sin_));
    };
    std::vector<graph::Value> keys;
    std::vector<graph::Value> values;
    for (int s = 0, start = 0; s < segments(); start += shape_.capacities[s++]) {
      const bool is_new = shape_.rotates && s + 1 == segments();
      for (int row = is_new ? 0 : lengths[s]; row < shape_.capacities[s]; ++row) {
        for (const Operand* operand : {&keys_, &values_}) operand->fill_row(sample, start + row, kPoison);
      }
      if (lengths[s] == 0) continue;
      keys.push_back(is_new ? turned(whole(new_keys_)) : input(keys_.table(sample), start, lengths[s]));
      values.push_back(is_new ? whole(new_values_) : input(values_.table(sample), start, lengths[s]));
    }
    const graph::Value mixed =
        attention(turned(whole(queries_)), keys, values, {shape_.heads, shape_.key_heads, shape_.is_causal});
    return evaluate(g.finish({mixed}), {}, given)[0];
  }

  AttentionShape shape_;
  int total_;
  Operand queries_, out_, keys_, values_, new_keys_, new_values_, cos_, sin_;
  std::vector<unsigned> arrivals_;
};

class CudaAttention : public ::testing::TestWithParam<int> {
 protected:
  Random random{static_cast<std::uint64_t>(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(Seeds, CudaAttention, ::testing::Range(0, 18));

TEST_P(CudaAttention, RandomShapes) {
  const auto between = [&](int least, int most) { return static_cast<int>(random.between(least, most)); };
  AttentionShape shape{.type = static_cast<cuda::Type>(GetParam() % 3),
                       .is_aligned = GetParam() % 2 == 0,
                       .rows = between(1, 12),
                       .key_heads = between(1, 2),
                       .rotates = GetParam() % 4 < 2,
                       .is_causal = random.one_in(2)};
  shape.heads = shape.key_heads * between(1, 3);
  const int unit = (shape.is_aligned ? 8 : 1) * (shape.rotates ? 2 : 1);
  shape.head_size = GetParam() < 6 ? cuda::kMaxHeadSize : unit * between(1, 100 / unit);
  for (int s = between(1, cuda::kMaxSegments); s > 1; --s) shape.capacities.push_back(between(1, 150));
  shape.capacities.push_back(shape.rows);
  std::vector<std::int32_t> lengths;
  for (int sample = 0; sample < Operand::kBatch; ++sample) {
    for (const int capacity : shape.capacities) lengths.push_back(random.one_in(5) ? 0 : between(1, capacity));
    lengths.back() = shape.rows;
  }
  AttentionTrial(random, shape).expect_right(lengths);
}

/// float32 is accurate enough to show a single key that is lost or counted twice.
TEST(CudaAttentionLengths, EveryLengthOfOneSegment) {
  constexpr int kMost = 3 * cuda::kKeysPerSplit + 2;
  Random random(1);
  AttentionTrial trial(random, {cuda::Type::f32, true, 2, 2, 1, 8, false, false, {kMost}});
  for (int length = kMost; length > 0 && !HasFailure(); length -= 2) trial.expect_right({length, length - 1});
}

/// The queries' own keys cross the end of a split at every position, so some causal queries see nothing of the last
/// one.
TEST(CudaAttentionLengths, EveryLengthOfAPrefix) {
  constexpr int kMost = 2 * cuda::kKeysPerSplit + 1;
  constexpr int kRows = 5;
  for (const cuda::Type type : {cuda::Type::f32, cuda::Type::bf16}) {
    Random random(2);
    AttentionTrial trial(random, {type, true, kRows, 2, 1, 16, true, true, {kMost, kRows}});
    for (int length = kMost; length > 0 && !HasFailure(); length -= 2) {
      trial.expect_right({length, kRows, length - 1, kRows});
    }
  }
}

}  // namespace
}  // namespace sinew::testing
