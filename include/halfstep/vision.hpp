#pragma once

// The vision component: pretrained image models, JPEG and PNG. Needs libjpeg-turbo, libpng, nlohmann/json, zlib,
// protozero and libcurl.
#include <halfstep/halfstep.hpp>
#include <halfstep/io/hub.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/io/tfrecord.hpp>
#include <halfstep/models/pretrained_images.hpp>
#include <halfstep/vision/decode.hpp>
