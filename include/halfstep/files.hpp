#pragma once

// The files component: weights, checkpoints, logs, data files and the hub. Needs nlohmann/json, zlib, protozero,
// libcurl, libcrypto and ISA-L.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/halfstep.hpp>
#include <halfstep/hub/hub.hpp>
#include <halfstep/io/parquet_reader.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/io/tfrecord.hpp>
#include <halfstep/io/weights.hpp>
#include <halfstep/train/checkpoints.hpp>
#include <halfstep/train/run_log.hpp>
HALFSTEP_END_LIBRARY
