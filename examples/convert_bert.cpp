// Turns one of Google's original BERT releases, or a checkpoint of its scripts, into a Hugging Face model folder.
#include <halfstep/tasks.hpp>

#include <iostream>

namespace hs = halfstep;

constexpr const char* usage = R"(usage: convert_bert FOLDER_OR_CHECKPOINT OUTPUT [--cased | --uncased] [--overwrite]
The folder holds bert_config.json, vocab.txt and one checkpoint. Where it holds several, name one, such as
folder/model.ckpt-1000. Whether the model is cased follows from its vocabulary, unless you say.)";

int main(int argc, char** argv) try {
  hs::ConvertBertOptions options;
  bool understood = argc >= 3;
  for (int i = 3; i < argc; ++i) {
    const std::string flag = argv[i];
    if (flag == "--overwrite") {
      options.overwrite = true;
    } else if (flag == "--cased" || flag == "--uncased") {
      options.cased = flag == "--cased";
    } else {
      understood = false;
    }
  }
  if (!understood) {
    std::cerr << usage << '\n';
    return argc == 2 && std::string(argv[1]) == "--help" ? 0 : 2;
  }
  hs::convert_tensorflow_bert(argv[1], argv[2], options);
} catch (const std::exception& error) {
  hs::print_line(std::string("error: ") + error.what());
  return 2;
}
