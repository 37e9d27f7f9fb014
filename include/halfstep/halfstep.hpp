#pragma once

// The core, the CPU back end and the Trainer. It needs only the standard library and threads.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/autograd/gradient_check.hpp>
#include <halfstep/autograd/recompute.hpp>
#include <halfstep/backend/auto_precision.hpp>
#include <halfstep/backend/kernel_list.hpp>
#include <halfstep/cpu/backend.hpp>
#include <halfstep/data/balanced_sampler.hpp>
#include <halfstep/metrics/classification.hpp>
#include <halfstep/metrics/targets.hpp>
#include <halfstep/nn/attention.hpp>
#include <halfstep/nn/batch_norm.hpp>
#include <halfstep/nn/convolution.hpp>
#include <halfstep/nn/dropout.hpp>
#include <halfstep/nn/embedding.hpp>
#include <halfstep/nn/gated_feed_forward.hpp>
#include <halfstep/nn/group_norm.hpp>
#include <halfstep/nn/in_fp32.hpp>
#include <halfstep/nn/layer_norm.hpp>
#include <halfstep/nn/linear.hpp>
#include <halfstep/nn/lora.hpp>
#include <halfstep/nn/relative_attention.hpp>
#include <halfstep/nn/rms_norm.hpp>
#include <halfstep/nn/squeeze_excite.hpp>
#include <halfstep/ops/arcface.hpp>
#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/constants.hpp>
#include <halfstep/ops/custom.hpp>
#include <halfstep/ops/linear_cross_entropy.hpp>
#include <halfstep/ops/losses.hpp>
#include <halfstep/ops/pixels.hpp>
#include <halfstep/ops/pointwise.hpp>
#include <halfstep/ops/reduce.hpp>
#include <halfstep/ops/softmax.hpp>
#include <halfstep/ops/split.hpp>
#include <halfstep/ops/statistics.hpp>
#include <halfstep/ops/token_batch.hpp>
#include <halfstep/optim/adamw.hpp>
#include <halfstep/optim/custom_optimizer.hpp>
#include <halfstep/optim/custom_scaler.hpp>
#include <halfstep/optim/lamb.hpp>
#include <halfstep/optim/loss_scaler.hpp>
#include <halfstep/optim/no_optimizer.hpp>
#include <halfstep/optim/sgd.hpp>
#include <halfstep/train/audit.hpp>
#include <halfstep/train/early_stopping.hpp>
#include <halfstep/train/progress_bar.hpp>
#include <halfstep/train/reduce_on_plateau.hpp>
#include <halfstep/train/trainer.hpp>
#include <halfstep/train/warnings.hpp>

#ifndef HALFSTEP_SEPARATE_KERNELS
#include <halfstep/cpu/kernels.hpp>
#endif
HALFSTEP_END_LIBRARY

/// @namespace halfstep
/// All of the library. Only what is in `halfstep::detail` is not public.

/// @struct halfstep::Cpu
/// The CPU as a device, with the instruction set that the file is compiled for.

/// @struct halfstep::ContextOptions
/// For `Context`.

/// @struct halfstep::ReplicaOptions
/// For `mpi_replicas`.

/// @typedef halfstep::Log
/// Takes the library's messages, a line at a time.
