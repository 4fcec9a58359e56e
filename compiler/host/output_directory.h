// Writes generated files without ever replacing one that Diecast did not write.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "compiler/emit/sources.h"

namespace diecast {

// Writes all files or none. Unchanged files are not touched, so that nothing rebuilds needlessly. `weights`
// may be empty.
void write_sources(const std::filesystem::path& directory, const Sources& sources,
                   std::span<const std::byte> weights);

// The source that write_sources() wrote, if this is such a directory.
std::optional<Sources> read_sources(const std::filesystem::path& directory, const std::string& source_suffix);

void write_weights(const std::filesystem::path& path, std::span<const std::byte> weights);

}  // namespace diecast
