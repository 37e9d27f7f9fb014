// usage: with_vision IMAGE...
#include <halfstep/vision.hpp>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (halfstep::read_image(argv[i]).rgb.empty()) return 1;
  }
  return argc > 1 ? 0 : 2;
}
