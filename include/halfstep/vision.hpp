#pragma once

// The vision component: pretrained image models and image files. Needs libjpeg-turbo, libpng, libwebp, giflib,
// stb_image, libexif and the files component.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/files.hpp>
#include <halfstep/models/image_models.hpp>
#include <halfstep/vision/decode.hpp>
#include <halfstep/vision/pixels.hpp>
HALFSTEP_END_LIBRARY
