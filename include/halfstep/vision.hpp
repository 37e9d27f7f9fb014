#pragma once

// The vision component: pretrained image models, JPEG and PNG. Needs libjpeg-turbo, libpng and the files component.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/files.hpp>
#include <halfstep/models/conv_net/pretrained_images.hpp>
#include <halfstep/vision/decode.hpp>
#include <halfstep/vision/pixels.hpp>
HALFSTEP_END_LIBRARY
