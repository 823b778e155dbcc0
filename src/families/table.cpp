#include "families/table.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "families/act/family.h"
#include "families/groot/family.h"
#include "families/pi/family.h"
#include "families/smolvla/family.h"

namespace sinew {
namespace {

/// Returns "a", "a and b", or "a, b and c".
template <class Word>
std::string listed_in_prose(const std::vector<Word>& words) {
  if (words.size() < 2) return fmt::to_string(fmt::join(words, ""));
  return fmt::format("{} and {}", fmt::join(words.begin(), words.end() - 1, ", "), words.back());
}

}  // namespace

std::span<const Family> families() {
  static const std::vector<Family> kFamilies = {
      pi::family(),
      smolvla::family(),
      act::family(),
      groot::family(),
  };
  return kFamilies;
}

const Family& family_of(const Layout& layout) {
  const std::string wanted = layout.type ? layout.type->string() : "";
  std::vector<std::string_view> models;
  std::vector<std::string_view> types;
  for (const Family& family : families()) {
    models.insert(models.end(), family.models.begin(), family.models.end());
    for (const auto& [framework, name] : family.types) {
      if (framework != layout.framework) continue;
      if (name == wanted) return family;
      types.push_back(name);
    }
  }
  if (!layout.type) throw std::logic_error("a layout that names no model must belong to a family");
  layout.type->refuse(fmt::format("is {}, but Sinew runs {}; of {}'s model types, it knows {}", layout.type->brief(),
                                  listed_in_prose(models), name_of(layout.framework), listed_in_prose(types)));
}

const Family* family_of_backbone(const Json& config) {
  const std::string type = config.string_or(config.has("model_type") ? "model_type" : "architecture", "");
  const auto found =
      std::ranges::find_if(families(), [&](const Family& family) { return is_one_of(type, family.backbone_types); });
  return found == families().end() ? nullptr : &*found;
}

}  // namespace sinew
