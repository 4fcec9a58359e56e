# It uses only headers of the compiler, whose memory would otherwise count toward the model's.
add_executable(diecast-timer main.cpp peak.cpp)
target_include_directories(diecast-timer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(diecast-timer PRIVATE diecast_support hwy::hwy nlohmann_json::nlohmann_json)
set_target_properties(diecast-timer PROPERTIES UNITY_BUILD OFF)  # Highway includes peak.cpp again
