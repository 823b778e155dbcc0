#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "graph/builder.h"

namespace sinew::models {

constexpr Index kMaxLayers = 256;

/// A checkpoint's tensors under the names that the model builders use. It accounts for every one of them.
class Weights {
 public:
  /// A size that the model learns from the tensor.
  static constexpr Index kAny = -1;

  struct Entry {
    Tensor tensor;
    Path file;
    std::string stored_name;
    bool explained = false;
  };

  /// `source` is the file to blame for a tensor that is missing.
  explicit Weights(Path source) : source_(std::move(source)) {}

  void add(const std::string& name, Entry entry);
  /// Adds a tensor that was made from another, whose file and name take the blame for it.
  void derive(const std::string& name, const std::string& source, Tensor tensor);
  void replace(const std::string& name, Tensor tensor) { entries_.at(name).tensor = std::move(tensor); }
  bool contains(const std::string& name) const { return entries_.contains(name); }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Refuses a tensor that is missing or of another shape.
  const Tensor& take(const std::string& name, const Dims& dims);
  /// Says that a tensor or a whole module, if it is there, has no part in inference.
  void ignore(const std::string& name);
  /// One more than the highest N in the names that start with "`path`.N.", and at least 1.
  Index count_layers(const std::string& path) const;

  [[noreturn]] void refuse(const std::string& name, std::string_view reason) const;
  /// Refuses tensors that were neither taken nor ignored: the checkpoint is not the model that was built.
  void check_all_explained() const;

 private:
  /// Spells a missing tensor's name as the file spells its nearest neighbour's.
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
