diecast_folder(frontend diecast_files diecast_reference nlohmann_json::nlohmann_json)
file(GLOB shorthands CONFIGURE_DEPENDS rosettafold/*.cpp)
target_sources(diecast_frontend PRIVATE ${shorthands})
target_link_libraries(diecast_frontend PRIVATE Eigen3::Eigen)
