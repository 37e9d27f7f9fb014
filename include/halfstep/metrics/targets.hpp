#pragma once

#include <halfstep/metrics/classification.hpp>

#include <optional>

// Metrics of scores against targets, both [examples, labels]. A label holds where its value is at least one half.
namespace halfstep {

/// The share of all examples' labels that are rightly taken to hold or not to. Both arguments are [examples, labels],
/// and a label holds from 0.5 up.
double multi_label_accuracy(const HostTensor<float>& probabilities, const HostTensor<float>& targets);

/// The mean area under the ROC curve of the labels that hold for some examples but not all, if there are any.
/// Logits rank as their sigmoids do, without rounding to 0 and 1, so pass those.
std::optional<double> multi_label_auc(const HostTensor<float>& scores, const HostTensor<float>& targets);

/// The root of the mean squared error.
double rmse(const HostTensor<float>& predictions, const HostTensor<float>& targets);

/// The mean correlation of the labels whose predictions and targets both vary, if there are any.
std::optional<double> pearson(const HostTensor<float>& predictions, const HostTensor<float>& targets);

/// The same for their ranks.
std::optional<double> spearman(const HostTensor<float>& predictions, const HostTensor<float>& targets);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/metrics/targets.ipp>
#endif
