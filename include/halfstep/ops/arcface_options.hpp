#pragma once

namespace halfstep {

/// For `arcface_loss`, and for an image task's ArcFace head.
struct ArcFaceOptions {
  /// Multiplies the cosines.
  double scale = 30;
  /// In radians. It is added to the angle between an example and its own class.
  double margin = 0.3;
};

}  // namespace halfstep
