// Reads an image's orientation, by the rules of Pillow's exif_transpose.
#pragma once

#include <string_view>

#include "compiler/io/images/image.h"

namespace diecast {

inline constexpr std::string_view kExifHeader{"Exif\0\0", 6};

// Returns the orientation (1 to 8) from the EXIF block, or else the XMP packet. Either may be empty or
// corrupt.
int read_orientation(std::string_view exif, std::string_view xmp);

Image apply_orientation(Image stored, int orientation);

}  // namespace diecast
