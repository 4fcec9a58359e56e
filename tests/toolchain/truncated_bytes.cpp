// Highway 1.0.3 for AVX3_DL truncates 32-bit lanes to bytes with a permutation of words, not of bytes.
#include "runtime/cpu/targets.h"
// After targets.h, which configures Highway.
#include "runtime/cpu/kernels-inl.h"

int main() {
  using namespace diecast::HWY_NAMESPACE;
  const hn::Rebind<std::uint8_t, Uints> byte_tag;
  const UintVec lanes = hn::Iota(Uints(), 0x100);
#ifdef WITH_WORKAROUND
  const auto bytes = truncate_lanes<std::uint8_t>(lanes);
#else
  const auto bytes = hn::TruncateTo(byte_tag, lanes);
#endif
  return hn::AllTrue(byte_tag, hn::Eq(bytes, hn::Iota(byte_tag, 0))) ? 0 : 1;
}
