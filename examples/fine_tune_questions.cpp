// Fine-tunes a model to answer questions, evaluates it, saves it, and answers new ones.
#include <halfstep/tasks.hpp>

#include <iostream>

namespace hs = halfstep;

int main(int argc, char** argv) try {
  if (argc != 5) throw hs::Error("usage: fine_tune_questions MODEL LABELLED NEW OUTPUT");
  const hs::Context<hs::Cpu> context({.seed = 1});
  const auto task = hs::QuestionAnswering::open(argv[1]);
  const auto [train, valid] = hs::split(task.read({argv[2]}), 0.2);

  auto model = task.load<hs::AutoPrecision>(context);
  hs::fine_tune(model, train, valid, {.output = argv[4]});
  std::cout << "f1 " << model.evaluate(valid)["f1"] << '\n';
  for (const hs::Answer& answer : model.predict(task.read_unlabelled({argv[3]}))) std::cout << answer.text << '\n';
} catch (const std::exception& error) {
  hs::print_line(error.what());
  return 2;
}
