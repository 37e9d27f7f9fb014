#pragma once

#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/io/parameter_files.hpp>

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>

namespace halfstep::detail {

/// Where a parameter's values come from: a stored tensor, whose rows may be picked or continued.
class TensorSource {
 public:
  TensorSource(std::shared_ptr<const StoredWeights> weights, std::string name, const std::string& path,
               const Shape& shape, const LoadRules& rules)
      : weights_(std::move(weights)), name_(std::move(name)) {
    const auto& stored = weights_->shape(name_);
    const Index added = rules.added_rows(path);
    Shape wanted = added > 0 ? shape.with(0, shape[0] - added) : shape;
    if (!rules.head_rows.empty() && path.starts_with(rules.head + ".") && !stored.empty()) {
      rows_ = rules.head_rows;
      require(std::ssize(rows_) == shape[0], "head_rows has ", rows_.size(), " entries, but the model has ", shape[0],
              " outputs");
      for (const Index row : rows_)
        require(row >= -1 && row < stored[0], "head_rows has ", row, ", but ", weights_->path().string(), " has ",
                stored[0], " outputs");
      wanted = shape.with(0, stored[0]);
    }
    if (!std::equal(stored.begin(), stored.end(), wanted.begin(), wanted.end())) {
      std::string sizes;
      for (const Index size : stored) sizes += message(sizes.empty() ? "" : ", ", size);
      fail(weights_->path().string(), ": '", name_, "' has the shape [", sizes, "], but the model needs ", wanted);
    }
    weights_->read(name_, 0, std::span<float>{});  // Refuses a tensor of integers now.
    if (added > 0 || !rows_.empty()) width_ = shape.elements(1, shape.rank());
    stored_size_ = wanted.elements();
    if (added > 0) average_rows();
  }

  bool is_adapted() const { return weights_->is_adapted(name_); }
  bool is_as_stored() const { return mean_.empty() && rows_.empty() && !is_adapted(); }

  template <class A>
  void operator()(Index first, std::span<A> piece) const {
    if (rows_.empty()) {
      const Index stored = std::clamp<Index>(stored_size_ - first, 0, std::ssize(piece));
      if (stored > 0) weights_->read(name_, first, piece.first(stored));
      for (Index i = stored; i < std::ssize(piece); ++i) piece[i] = static_cast<A>(mean_[(first + i) % width_]);
      return;
    }
    while (!piece.empty()) {
      const Index row = rows_[first / width_];
      const std::span<A> part = piece.first(least(width_ - first % width_, std::ssize(piece)));
      if (row < 0) {
        std::fill(part.begin(), part.end(), A{0});
      } else {
        weights_->read(name_, row * width_ + first % width_, part);
      }
      first += std::ssize(part);
      piece = piece.subspan(part.size());
    }
  }

 private:
  /// A table's added rows are the mean of the stored ones, which disturbs a model least.
  void average_rows() {
    const Index rows = stored_size_ / width_;
    const Index together = 1024;
    mean_.resize(width_);
    for (Index first = 0; first < rows; first += together) {
      std::vector<float> values(least(together, rows - first) * width_);
      weights_->read(name_, first * width_, std::span(values));
      for (Index at = 0; at < std::ssize(values); at += width_) {
        for (Index j = 0; j < width_; ++j) mean_[j] += values[at + j] / static_cast<double>(rows);
      }
    }
  }

  std::shared_ptr<const StoredWeights> weights_;
  std::string name_;
  Index width_ = 1;
  Index stored_size_ = 0;
  std::vector<Index> rows_;
  std::vector<double> mean_;
};

[[gnu::cold]] HALFSTEP_FILES_INLINE LoadReport load_values(Runtime& runtime, const ParameterList& parameters,
                                                           const StoredWeights& weights, const LoadRules& rules) {
  const auto kept = std::make_shared<const StoredWeights>(weights);
  std::vector<std::optional<TensorSource>> sources(parameters.size());
  std::set<std::string> used;
  LoadReport report;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const NamedParameter& parameter = parameters[i];
    // A tied pair may be stored under either name.
    std::vector<std::string> paths = parameter.tied_paths;
    paths.insert(paths.begin(), parameter.path);
    for (const std::string& path : paths) {
      for (const std::string& name : rules.names(path)) {
        if (!weights.contains(name)) continue;
        TensorSource source(kept, name, path, parameter.shape(), rules);
        if (!sources[i]) sources[i] = std::move(source);
        used.insert(name);
      }
    }
    if (sources[i]) continue;
    require(rules.may_be_fresh(parameter.path), weights.path().string(), ": the tensor '", parameter.path,
            "' is missing");
    if (!parameter.initialized()) report.fresh.push_back(parameter.path);
  }
  for (const std::string& name : weights.names()) {
    if (!used.contains(name)) report.unused.push_back(name);
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!sources[i]) continue;
    ParameterState& state = *parameters[i].state;
    write_values(state, runtime, *sources[i], Repeatable::yes);
    if (rules.whole_model && sources[i]->is_as_stored()) state.provenance.loaded_version = state.version;
    if (sources[i]->is_adapted()) state.provenance.merged_version = state.version;
  }
  return report;
}

inline std::string name_list(const std::vector<std::string>& names) {
  constexpr std::size_t shown = 6;
  std::string list;
  for (std::size_t i = 0; i < std::min(shown, names.size()); ++i) list += (i > 0 ? ", " : "") + names[i];
  return names.size() > shown ? message(list, " and ", names.size() - shown, " more") : list;
}

HALFSTEP_FILES_INLINE void log_report(Runtime& runtime, const LoadReport& report) {
  if (!report.fresh.empty() && runtime.options.inference) {
    runtime.warn("untrained", "these parameters are new, and an inference context cannot train them: " +
                                  name_list(report.fresh) + ".");
  } else if (!report.fresh.empty()) {
    runtime.log("New, and so untrained: " + name_list(report.fresh));
  }
  if (!report.unused.empty()) runtime.log("In the file, but not used: " + name_list(report.unused));
}

HALFSTEP_FILES_INLINE std::vector<TensorToWrite> tensors_of(const ParameterList& parameters) {
  std::vector<TensorToWrite> tensors;
  for (const NamedParameter& parameter : parameters) {
    parameter.state->runtime().refuse_while_planning("save weights");
    const Index bytes = parameter.type().master_bytes;
    tensors.push_back(
        {.name = parameter.path,
         .shape = {parameter.shape().begin(), parameter.shape().end()},
         .dtype = bytes == 8   ? "F64"
                  : bytes == 4 ? "F32"
                               : "BF16",
         .contents = [state = parameter.state](const WriteBytes& write) { read_master_bytes(*state, write); }});
  }
  return tensors;
}

}  // namespace halfstep::detail
