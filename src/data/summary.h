#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace sinew::data {

/// LeRobot's statistics by name, such as "mean" and "q01", each with a value for each dimension.
using Summary = std::map<std::string, std::vector<float>>;

using RowVisitor = std::function<void(std::span<const float>)>;
/// Gives the same rows of finite numbers, at least one, each time that it is called.
using RowSource = std::function<void(const RowVisitor&)>;

/// The quantiles are exact, and interpolated as NumPy's are. It goes through the rows three times, and keeps none.
Summary summarize(Index width, const RowSource& rows);

}  // namespace sinew::data
