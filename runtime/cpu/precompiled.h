// The third-party headers that every model includes. A build for the host precompiles them in its cache.
// clang-format off
#include "highway_config.h"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include <hwy/highway.h>
// clang-format on

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <cmath>
#include <memory>
#include <numbers>
#include <span>
#include <string_view>
#include <tuple>
