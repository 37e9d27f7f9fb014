#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/io/json.hpp>

#include <filesystem>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// The libraries tell their models apart by these keys of config.json.
enum class ModelKind { text, image, timm };

inline ModelKind kind_of_model(const std::filesystem::path& config) {
  const Json json = is_file(config) ? read_json(config) : Json();
  if (json.contains("architecture")) return ModelKind::timm;
  return json.contains("num_channels") ? ModelKind::image : ModelKind::text;
}

inline std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

/// Reading PyTorch's format means running a pickle, which we leave to PyTorch. A model's folder is converted in place,
/// and a model on the hub, which has a `revision`, into the folder "converted".
inline std::string conversion_advice(ModelKind kind, const std::string& model, const std::string& revision = "") {
  const bool on_hub = !revision.empty();
  std::string program;
  if (kind == ModelKind::timm) {
    // timm's own saving would drop the labels and the model's arguments.
    program = "import sys, torch, safetensors.torch as s";
    program += on_hub ? ", huggingface_hub as h; f = h.snapshot_download(sys.argv[1], revision=sys.argv[2], "
                        "local_dir='converted', allow_patterns=['config.json', 'pytorch_model.bin']); "
                      : "; f = sys.argv[1]; ";
    program +=
        "w = torch.load(f + '/pytorch_model.bin', map_location='cpu', weights_only=True); "
        "s.save_file({k: v.contiguous() for k, v in w.items()}, f + '/model.safetensors')";
  } else {
    const std::string open =
        on_hub ? "from_pretrained(sys.argv[1], revision=sys.argv[2])" : "from_pretrained(sys.argv[1])";
    program = message("import sys, transformers as t; c = t.AutoConfig.", open, "; [k.", open, ".save_pretrained(",
                      on_hub ? "'converted'" : "sys.argv[1]",
                      ") for k in (getattr(t, (c.architectures or ['AutoModel'])[0]), t.",
                      kind == ModelKind::image ? "AutoImageProcessor" : "AutoTokenizer", ")]");
  }
  return message("Convert them", on_hub ? " into the folder 'converted'" : "", " with: python -c \"", program, "\" ",
                 shell_word(model), on_hub ? " " + shell_word(revision) : "");
}

}  // namespace halfstep::detail
