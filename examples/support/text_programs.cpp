// The programs on text instantiate the same layers for each policy. One unit for them all compiles those once.
#include "program.hpp"

namespace examples {

template int run_program<hs::TextClassification, hs::TextClassificationOptions>(int, char**);
template int run_program<hs::QuestionAnswering, hs::QuestionAnsweringOptions>(int, char**);
template int run_program<hs::TokenTagging, hs::TokenTaggingOptions>(int, char**);
template int run_program<hs::TextEmbedding, hs::TextEmbeddingOptions>(int, char**);

}  // namespace examples
