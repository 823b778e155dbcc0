#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "graph/builder.h"

namespace sinew::models {

constexpr Index kMaxLayers = 256;

/// A checkpoint's tensors under the names that the model builders use. It tracks which of them have been used.
class Weights {
 public:
  /// Matches any size, for a dimension that the model takes from the tensor.
  static constexpr Index kAny = -1;

  /// Tells how a derived tensor's trained values go back into the tensor that it came from.
  struct Origin {
    std::string source;
    std::function<void(std::span<const float> trained, std::span<float> source)> put_back;
    /// Each derived value is the sum of this many of the source's, which training moves alike.
    Index terms = 1;
  };

  struct Entry {
    Tensor tensor;
    Path file;
    std::string stored_name;
    bool explained = false;
    std::optional<Origin> origin;  ///< Only a derived tensor has one. It cannot be trained if `put_back` is empty.
  };

  /// `source` is the file that errors name when a tensor is missing.
  explicit Weights(Path source) : source_(std::move(source)) {}

  void add(const std::string& name, Entry entry);
  /// Adds a tensor that was computed from another. Errors about it give the source's file and name.
  void derive(const std::string& name, Origin origin, Tensor tensor);
  /// Adds `parts[part]`, or its transpose. `parts` holds the values of `source`, perhaps in another shape.
  void derive_part(const std::string& name, const std::string& source, const Tensor& parts, Index part,
                   bool transposes = false);
  /// Two tied weights are often stored under only one name. If `name` is missing, this gives it the tensor of `other`.
  void tie(const std::string& name, const std::string& other) {
    if (!contains(name) && contains(other)) add(name, entries_.at(other));
  }
  /// Cuts a tensor along its first axis into equal parts, which get these names.
  void split(const std::string& source, const Dims& dims, const std::vector<std::string>& names);
  void replace(const std::string& name, Tensor tensor) { entries_.at(name).tensor = std::move(tensor); }
  bool contains(const std::string& name) const { return entries_.contains(name); }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Returns a tensor and marks it as used. Throws Error if it is missing or has another shape.
  const Tensor& take(const std::string& name, const Dims& dims);
  /// Marks a tensor or a whole module, if it exists, as not needed for inference.
  void ignore(const std::string& name);
  /// Returns one more than the highest N in the names that start with "`path`.N.", and at least 1.
  Index count_layers(const std::string& path) const;

  /// Returns a message that names the tensor as it is stored, and its file.
  std::string complaint(const std::string& name, std::string_view reason) const;
  [[noreturn]] void refuse(const std::string& name, std::string_view reason) const;
  /// Throws Error if any tensor was neither taken nor ignored, since the checkpoint then holds a different model.
  void check_all_explained() const;

 private:
  /// Guesses a missing tensor's name in the file, from the stored name of the most similar tensor.
  std::string as_it_would_be_stored(const std::string& name) const;

  Path source_;
  std::map<std::string, Entry> entries_;
};

/// Gives a graph the weights under one module path. Each becomes one constant, however often it is used.
class Scope {
 public:
  Scope(graph::Builder& builder, Weights& weights);

  Scope operator/(std::string_view child) const;
  Scope operator/(Index layer) const { return *this / std::to_string(layer); }

  const std::string& path() const { return path_; }
  Index count_layers() const { return shared_->weights.count_layers(path_); }
  bool has(std::string_view name) const { return shared_->weights.contains((*this / name).path_); }
  Dims dims(std::string_view name, const Dims& expected) const;
  graph::Value weight(std::string_view name, const Dims& expected) const;
  void ignore(std::string_view name) const { shared_->weights.ignore((*this / name).path_); }
  [[noreturn]] void refuse(std::string_view name, std::string_view reason) const;

 private:
  struct Shared {
    graph::Builder& builder;
    Weights& weights;
    std::map<std::string, graph::Value> constants;
  };

  std::shared_ptr<Shared> shared_;
  std::string path_;
};

}  // namespace sinew::models
