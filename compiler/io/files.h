// Reads and writes entire files. Every failure is an InputError that names the path.
#pragma once

#include <filesystem>
#include <functional>
#include <ostream>
#include <span>
#include <string>

namespace diecast {

std::string read_text(const std::filesystem::path& path, std::size_t max_bytes);

// Writes beside `path` and renames, so that a failure leaves an earlier file as it was. The stream
// can seek.
void write_atomically(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
// The same for a library that writes a file by its name.
void replace_atomically(const std::filesystem::path& path,
                        const std::function<void(const std::filesystem::path& staged)>& write);
void write_bytes(const std::filesystem::path& path, std::span<const std::byte> bytes);

// Rejects a path that write_atomically() could not write to.
void check_writable(const std::filesystem::path& path);
// The same for a directory, which need not exist yet.
void check_writable_directory(const std::filesystem::path& directory);

// Unlike std::filesystem::is_directory, does not throw for a path that cannot be resolved.
bool is_existing_directory(const std::filesystem::path& path);

bool is_device_or_pipe(const std::filesystem::path& path);

// In lower case, with its dot.
std::string lower_extension(const std::filesystem::path& path);

}  // namespace diecast
