include("${CMAKE_CURRENT_LIST_DIR}/DiecastTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/DiecastAddModel.cmake")
