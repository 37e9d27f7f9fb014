#pragma once

// The tasks component: whole fine-tunes of classifiers, readers, taggers and embeddings. Needs the text and vision
// components.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/halfstep.hpp>
#include <halfstep/hub/hub.hpp>
#include <halfstep/io/parquet_reader.hpp>
#include <halfstep/tasks/convert/tensorflow_bert.hpp>
#include <halfstep/tasks/embeddings/text_embedding.hpp>
#include <halfstep/tasks/encoding_choice.hpp>
#include <halfstep/tasks/images/image_classification.hpp>
#include <halfstep/tasks/precision_choice.hpp>
#include <halfstep/tasks/print_line.hpp>
#include <halfstep/tasks/questions/question_answering.hpp>
#include <halfstep/tasks/tags/token_tagging.hpp>
#include <halfstep/tasks/texts/text_classification.hpp>
HALFSTEP_END_LIBRARY
