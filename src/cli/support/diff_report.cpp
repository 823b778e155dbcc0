#include "cli/support/diff_report.h"

namespace sinew::cli {
namespace {

constexpr Index kRowsAtOnce = 4096;

std::string verdict_of(const dump::Diff& diff, const Report& worst) {
  const Report& r = diff.summary;
  const auto text = [&](const char* key) { return cell_text(key, r[key]); };
  const std::string most = fmt::format("The largest error is {} of the L2 norm of {}.",
                                       cell_text("error", worst["error"]), cell_text("name", worst["name"]));
  if (r["verdict"] == "agree") {
    return fmt::format("All {} tensors agree, within the rounding errors of {}. {}", diff.tensors.size(),
                       text("precision"), worst["error"] == 0 ? "None differs at all." : most);
  }
  if (r["verdict"] == "drift") {
    return fmt::format(
        "No single operator is to blame: the error grows slowly, and exceeds the rounding errors of {} at {}. {}",
        text("precision"), text("drift_from"), most);
  }
  const std::string where =
      r["step"] == 0 && r["rank"] == 0 ? "" : fmt::format(" in step {} of rank {}", text("step"), text("rank"));
  return fmt::format("The first divergence{} is {}, which {}. {}: {}.", where, text("first_divergence"), text("fault"),
                     r["operator"].is_null() ? "No operator is to blame" : "The operator is " + text("operator"),
                     text("cause"));
}

std::string rows_text(const dump::Diff& diff) {
  constexpr Index kRows = 8;
  return table_text(
      "Neighbouring tensors", diff.tensors.read(std::max<Index>(0, diff.focus - kRows / 2), kRows), kRows,
      {"name", "status", "error", "cosine", "max_absolute_error", "within_0.1_percent", "shape", "dtype"});
}

/// Writes a text that ends with an empty list of tensors, and fills that list a few rows at a time.
void write_with_tensors(std::string_view text, const dump::Rows& rows,
                        const std::function<void(std::string_view)>& write) {
  constexpr std::string_view kOpening = R"("tensors":[)";
  const std::size_t gap = text.rfind(kOpening) + kOpening.size();
  write(text.substr(0, gap));
  for (Index first = 0; first < rows.size(); first += kRowsAtOnce) {
    // The escape keeps a name from ending a page's script.
    write((first == 0 ? "" : ",") + replace_all(rows.text(first, kRowsAtOnce), "<", "\\u003c"));
  }
  write(text.substr(gap));
}

void save_diff(const Path& folder, const dump::Rows& rows, const std::string& json, const std::string& page) {
  make_folder(folder);
  for (const auto& [name, text] : {std::pair("diff.json", &json), {"diff.html", &page}}) {
    write_file(folder / name, [&](const File& file) {
      write_with_tensors(*text, rows, [&](std::string_view part) { file.write(part); });
    });
  }
  write_file(folder / "diff-tensors.csv", [&](const File& file) {
    for (Index first = 0; first < rows.size(); first += kRowsAtOnce) {
      const std::string part = table_csv(rows.read(first, kRowsAtOnce));
      file.write(std::string_view(part).substr(first == 0 ? 0 : part.find('\n') + 1));
    }
  });
  note_saved_report(folder / "diff");
}

}  // namespace

bool report_diff(const dump::Diff& diff, const std::string& title, const std::string& folder, bool as_json) {
  const Report worst = diff.tensors.read(diff.worst, 1)[0];
  const std::string verdict = verdict_of(diff, worst);
  Report report = diff.summary;
  report["tensors"] = Report::array();
  const std::string json = encode(report) + '\n';
  if (!folder.empty()) {
    save_diff(folder, diff.tensors, json,
              page_of({{"title", title}, {"verdict", verdict}, {"focus", diff.focus}, {"diff", report}}, {"diff.js"}));
  }
  if (as_json) {
    write_with_tensors(json, diff.tensors, [](std::string_view part) { fmt::print("{}", part); });
  } else {
    fmt::print("{}\n{}", verdict, worst["error"] == 0 && report["verdict"] == "agree" ? "" : rows_text(diff));
    if (report["whole_tensors"] == false) {
      fmt::print(
          "\nThe dumps were compared by statistics, which can miss a fault in a few values. Dump whole tensors to "
          "compare every value.\n");
    }
  }
  return report["verdict"] == "agree";
}

}  // namespace sinew::cli
