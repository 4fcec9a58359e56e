diecast_add_directory(commands diecast_analysis diecast_pipelines)

add_executable(diecast main.cpp)
target_compile_definitions(diecast PRIVATE DIECAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(diecast PRIVATE diecast_commands CLI11::CLI11)
