# Older GCCs, Debian 12's among them, take _tile_loadconfig to read 8 of its 64 bytes. They drop the
# stores of the tiles' shapes as dead, and the first AMX instruction is then illegal.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL set_property
    SOURCE ${CMAKE_SOURCE_DIR}/vendor/llama.cpp/ggml/src/ggml-cpu/amx/mmq.cpp
    TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS -fno-tree-dse -fno-dse)
endif()
