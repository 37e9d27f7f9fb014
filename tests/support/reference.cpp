#include <halfstep/io/safetensors.hpp>
#include <support/reference.hpp>

#include <map>

halfstep::HostTensor<double> halfstep::test::reference(const std::string& file, const std::string& name) {
  static std::map<std::string, detail::TensorArchive> opened;
  const detail::TensorArchive& archive = opened.try_emplace(file, data_path(file + ".safetensors")).first->second;
  HostTensor<double> tensor;
  for (const Index size : archive.shape(name)) tensor.shape.push_back(size);
  tensor.values.resize(tensor.shape.elements());
  archive.read(name, 0, std::span(tensor.values));
  return tensor;
}
