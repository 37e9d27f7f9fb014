#pragma once

// The text component: pretrained text models and tokenizers. Needs utf8proc and the files component.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/data/text_dataset.hpp>
#include <halfstep/files.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/models/text_classifier.hpp>
#include <halfstep/models/text_models.hpp>
#include <halfstep/text/tokenizer.hpp>
HALFSTEP_END_LIBRARY
