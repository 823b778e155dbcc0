#include "models/weights.h"

#include <fmt/ranges.h>

#include <charconv>

namespace sinew::models {
namespace {

std::string describe(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Index dim : dims) parts.push_back(dim == Weights::kAny ? "any" : std::to_string(dim));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

}  // namespace

void Weights::add(const std::string& name, Entry entry) {
  if (contains(name)) {
    fail_in(entry.file, "tensors {:?} and {:?} are two names for the same weight", entries_.at(name).stored_name,
            entry.stored_name);
  }
  entries_.emplace(name, std::move(entry));
}

void Weights::derive(const std::string& name, Origin origin, Tensor tensor) {
  const Entry& source = entries_.at(origin.source);
  add(name, {std::move(tensor), source.file, source.stored_name, false, std::move(origin)});
}

void Weights::derive_part(const std::string& name, const std::string& source, const Tensor& parts, Index part,
                          bool transposes) {
  const Tensor own = transposes ? parts[part].transposed() : parts[part];
  const auto put_back = [part, transposes, dims = own.dims()](std::span<const float> trained, std::span<float> whole) {
    const Tensor tensor(dims, {trained.begin(), trained.end()});
    (transposes ? tensor.transposed().loaded() : tensor).read(0, tensor.count(), &whole[part * tensor.count()]);
  };
  derive(name, {source, put_back}, own);
}

void Weights::split(const std::string& source, const Dims& dims, const std::vector<std::string>& names) {
  const Tensor whole = take(source, dims);
  Dims parts = whole.dims();
  if (parts[0] % std::ssize(names) != 0) refuse(source, fmt::format("cannot be cut into {} equal parts", names.size()));
  parts[0] /= std::ssize(names);
  parts.insert(parts.begin(), std::ssize(names));
  for (Index i = 0; i < std::ssize(names); ++i) derive_part(names[i], source, whole.reshaped(parts), i);
}

const Tensor& Weights::take(const std::string& name, const Dims& dims) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) refuse(name, "is missing");
  const Tensor& tensor = found->second.tensor;
  const auto fits = [](Index actual, Index wanted) { return wanted == kAny ? actual > 0 : actual == wanted; };
  if (!std::ranges::equal(tensor.dims(), dims, fits)) {
    refuse(name, fmt::format("has shape {}, but the rest of the checkpoint needs {}", describe(tensor.dims()),
                             describe(dims)));
  }
  if (tensor.dtype() != DType::f32 && tensor.dtype() != DType::bf16 && tensor.dtype() != DType::f16) {
    refuse(name, fmt::format("is {}, but weights must be f32, bf16 or f16", name_of(tensor.dtype())));
  }
  found->second.explained = true;
  return tensor;
}

void Weights::ignore(const std::string& name) {
  if (contains(name)) entries_.at(name).explained = true;
  const std::string prefix = name + ".";
  for (auto at = entries_.lower_bound(prefix); at != entries_.end() && at->first.starts_with(prefix); ++at) {
    at->second.explained = true;
  }
}

Index Weights::count_layers(const std::string& path) const {
  const std::string prefix = path + ".";
  Index count = 1;
  for (auto at = entries_.lower_bound(prefix); at != entries_.end() && at->first.starts_with(prefix); ++at) {
    Index layer = 0;
    std::from_chars(at->first.data() + prefix.size(), at->first.data() + at->first.size(), layer);
    if (layer >= kMaxLayers) refuse(at->first, fmt::format("is past the limit of {} layers", kMaxLayers));
    count = std::max(count, layer + 1);
  }
  return count;
}

std::string Weights::as_it_would_be_stored(const std::string& name) const {
  std::string stored = name;
  Index longest = -1;
  for (const auto& [other, entry] : entries_) {
    const Index shared = std::ranges::mismatch(name, other).in1 - name.begin();
    const std::string_view rest = std::string_view(other).substr(shared);
    if (shared <= longest || !entry.stored_name.ends_with(rest)) continue;
    longest = shared;
    stored = entry.stored_name.substr(0, entry.stored_name.size() - rest.size()) + name.substr(shared);
  }
  return stored;
}

std::string Weights::complaint(const std::string& name, std::string_view reason) const {
  const auto found = entries_.find(name);
  const bool is_missing = found == entries_.end();
  return fmt::format("{}: tensor {:?} {}", (is_missing ? source_ : found->second.file).string(),
                     is_missing ? as_it_would_be_stored(name) : found->second.stored_name, reason);
}

void Weights::refuse(const std::string& name, std::string_view reason) const { fail("{}", complaint(name, reason)); }

void Weights::check_all_explained() const {
  std::vector<std::string> left;
  for (const auto& [name, entry] : entries_) {
    if (!entry.explained) left.push_back(name);
  }
  if (left.empty()) return;
  refuse(left[0], fmt::format("has no place in this model{}; ignoring it could change the actions",
                              left.size() > 1 ? fmt::format(" (nor have {} more)", left.size() - 1) : ""));
}

Scope::Scope(graph::Builder& builder, Weights& weights) : shared_(std::make_shared<Shared>(Shared{builder, weights})) {}

Scope Scope::operator/(std::string_view child) const {
  Scope scope = *this;
  scope.path_.append(path_.empty() ? "" : ".").append(child);
  return scope;
}

Dims Scope::dims(std::string_view name, const Dims& expected) const {
  return shared_->weights.take((*this / name).path_, expected).dims();
}

graph::Value Scope::weight(std::string_view name, const Dims& expected) const {
  const std::string path = (*this / name).path_;
  const Tensor& tensor = shared_->weights.take(path, expected);
  graph::Value& constant = shared_->constants[path];
  if (!constant) constant = shared_->builder.constant(tensor).named(path);
  return constant;
}

void Scope::refuse(std::string_view name, std::string_view reason) const {
  shared_->weights.refuse((*this / name).path_, reason);
}

}  // namespace sinew::models
