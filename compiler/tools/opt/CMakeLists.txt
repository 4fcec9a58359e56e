add_executable(diecast-opt main.cpp)
target_link_libraries(diecast-opt PRIVATE diecast_backends MLIROptLib)
set_property(TARGET MLIRRemarkStreamer APPEND PROPERTY INTERFACE_LINK_LIBRARIES LLVMRemarks)
