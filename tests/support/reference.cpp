#include <halfstep/io/safetensors.hpp>
#include <support/reference.hpp>

halfstep::HostTensor<double> halfstep::test::reference(const std::string& file, const std::string& name) {
  const detail::TensorArchive archive(data_path(file + ".safetensors"));
  HostTensor<double> tensor;
  for (const Index size : archive.shape(name)) tensor.shape.push_back(size);
  tensor.values.resize(tensor.shape.elements());
  archive.read(name, 0, std::span(tensor.values));
  return tensor;
}
