#include "backends/cpu/table.h"

#include <fcntl.h>

#include "support/files.h"

namespace sinew::testing {
namespace {

TEST(Table, GivesTheOldRowOrAnErrorAfterItsFileChanged) {
  const std::vector<float> values = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  const Scratch scratch;
  const Path path =
      scratch.write("table", {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  ThreadPool pool(2);
  const Tensor tensor(DType::f32, {4, 2}, std::make_shared<const MappedFile>(path), sizeof(float));
  cpu::Table in_file(tensor, 4, pool, /*most_copied_bytes=*/0);
  cpu::Table copied(tensor, 4, pool);
  const auto row_of = [](cpu::Table& table, Index row) {
    std::vector<float> out(2);
    table.read(row, out.data());
    return out;
  };
  EXPECT_THAT(row_of(in_file, 0), ::testing::ElementsAre(1, 2));

  const File file(path, O_WRONLY);
  file.write(std::string(5 * sizeof(float), 'x'));
  EXPECT_THAT([&] { row_of(in_file, 1); }, refuses("has changed since the policy was loaded"));
  EXPECT_THAT(row_of(in_file, 2), ::testing::ElementsAre(5, 6));
  file.clear();
  EXPECT_THAT([&] { row_of(in_file, 3); }, refuses("has changed"));
  EXPECT_THAT(row_of(in_file, 0), ::testing::ElementsAre(1, 2));
  EXPECT_THAT(row_of(copied, 3), ::testing::ElementsAre(7, 8));
}

}  // namespace
}  // namespace sinew::testing
