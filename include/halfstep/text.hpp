#pragma once

// The text component: pretrained encoders, tokenizers and their files. Needs nlohmann/json, utf8proc, zlib and libcurl.
#include <halfstep/data/text_dataset.hpp>
#include <halfstep/halfstep.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/io/hub.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/io/weights.hpp>
#include <halfstep/models/pretrained.hpp>
#include <halfstep/models/text_classifier.hpp>
#include <halfstep/text/tokenizer.hpp>
