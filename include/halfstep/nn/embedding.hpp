#pragma once

#include <halfstep/ops/embedding.hpp>

namespace halfstep {

/// For `Embedding`.
struct EmbeddingOptions {
  Initializer initializer = init::normal(1);
};

/// A table with a row of `width` features for each id.
template <class P, class D = Cpu>
class Embedding {
 public:
  Embedding(Index rows, Index width, const EmbeddingOptions& options = {})
      : weight({rows, width}, options.initializer) {}

  Activation<P, D> operator()(const Indices<D>& ids) const { return embedding(weight, ids); }

  void visit(auto&& f) { f("weight", weight); }

  Parameter<P, D> weight;
};

}  // namespace halfstep
