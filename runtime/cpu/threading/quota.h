// The default thread count. OpenMP counts the cores in the affinity mask, but a container often has a CPU
// time quota instead, which more threads only exhaust sooner.
//
// Every model compiles this file, so it uses C's strings, which compile faster than std::string.
#ifndef DIECAST_CPU_QUOTA_H
#define DIECAST_CPU_QUOTA_H

#include <omp.h>

#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../../namespace.h"

namespace DIECAST_NAMESPACE {

// Calls visit(line) for each line of `directory` + `name`, without its newline. A missing file has no lines.
[[gnu::cold]] void for_each_line(const char* directory, const char* name, auto visit) {
  char path[PATH_MAX];
  if (std::snprintf(path, sizeof(path), "%s%s", directory, name) >= PATH_MAX) return;
  std::FILE* const file = std::fopen(path, "re");
  if (!file) return;
  char* line = nullptr;
  for (std::size_t capacity = 0; ::getline(&line, &capacity, file) > 0;) {
    char* rest = line;
    visit(::strsep(&rest, "\n"));
  }
  std::free(line);
  std::fclose(file);
}

[[gnu::cold]] inline bool lists_cpu_controller(char* options) {
  while (options) {
    if (std::strcmp(::strsep(&options, ","), "cpu") == 0) return true;
  }
  return false;
}

// mountinfo writes a space, a tab, a newline and a backslash as a backslash and three octal digits.
[[gnu::cold]] inline char* unescape_path(char* path) {
  for (char* escape = path; (escape = std::strchr(escape, '\\')) && std::strlen(escape) >= 4; ++escape) {
    *escape = static_cast<char>((escape[1] - '0') << 6 | (escape[2] - '0') << 3 | (escape[3] - '0'));
    std::memmove(escape + 1, escape + 4, std::strlen(escape + 4) + 1);
  }
  return path;
}

// In cores, for the cgroup in `directory`, of version 1 or 2. "max" and -1 mean no limit.
[[gnu::cold]] inline double read_quota(const char* directory) {
  double quota = 0, period = 0;
  for_each_line(directory, "/cpu.cfs_quota_us", [&](char* line) { quota = std::strtod(line, nullptr); });
  for_each_line(directory, "/cpu.cfs_period_us", [&](char* line) { period = std::strtod(line, nullptr); });
  for_each_line(directory, "/cpu.max", [&](char* line) {
    quota = std::strtod(line, &line);
    period = std::strtod(line, nullptr);
  });
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

// The minimum quota of `cgroup` and of its ancestors within the mount that a line of mountinfo describes:
// ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE SUPER_OPTIONS
[[gnu::cold]] inline double read_mounted_quota(const char* root, char* line, const char* cgroup,
                                               bool is_version_2) {
  const char* const type = is_version_2 ? " - cgroup2 " : " - cgroup ";
  if (!std::strstr(line, type) || !(is_version_2 || lists_cpu_controller(std::strrchr(line, ' ') + 1)))
    return INFINITY;
  char* fields[5];
  for (char*& field : fields) field = ::strsep(&line, " ");
  if (!line) return INFINITY;
  const char* const mounted_cgroup = unescape_path(fields[3]);
  const std::size_t length = mounted_cgroup[1] ? std::strlen(mounted_cgroup) : 0;
  if (std::strncmp(cgroup, mounted_cgroup, length) != 0 || (cgroup[length] && cgroup[length] != '/'))
    return INFINITY;

  char directory[PATH_MAX];
  const int size =
      std::snprintf(directory, sizeof(directory), "%s%s%s/", root, unescape_path(fields[4]), cgroup + length);
  if (size >= PATH_MAX) return INFINITY;
  char* const mount_point_end = directory + size - 1 - std::strlen(cgroup + length);
  double quota = INFINITY;
  while (char* const slash = std::strrchr(mount_point_end, '/')) {
    *slash = '\0';
    quota = std::fmin(quota, read_quota(directory));
  }
  return quota;
}

// The minimum quota of this process's cgroups and their ancestors. `root` is prepended to every path.
[[gnu::cold]] inline double get_cpu_quota(const char* root = "") {
  double quota = INFINITY;
  // ID:CONTROLLERS:CGROUP, with no controllers in version 2.
  for_each_line(root, "/proc/self/cgroup", [&](char* line) {
    ::strsep(&line, ":");
    char* const controllers = ::strsep(&line, ":");
    const bool is_version_2 = line && !*controllers;
    if (!line || !(is_version_2 || lists_cpu_controller(controllers))) return;
    for_each_line(root, "/proc/self/mountinfo", [&](char* mount) {
      quota = std::fmin(quota, read_mounted_quota(root, mount, line, is_version_2));
    });
  });
  return quota;
}

inline int default_threads() {
  if (std::getenv("OMP_NUM_THREADS")) return omp_get_max_threads();
  return static_cast<int>(std::fmin(omp_get_max_threads(), std::ceil(get_cpu_quota())));
}

}  // namespace DIECAST_NAMESPACE

#endif
