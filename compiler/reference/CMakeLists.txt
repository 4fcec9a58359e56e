diecast_folder(reference diecast_plan)
target_link_libraries(diecast_reference PRIVATE Eigen3::Eigen)
