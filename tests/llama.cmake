include(${CMAKE_CURRENT_LIST_DIR}/../plugins/cmd_setup/booster_cmd_setup/amx.cmake)
# llama.cpp's library for its own tools takes two fifths of the build, and the binding never loads it.
set(LLAMA_BUILD_COMMON OFF)
# The arithmetic is all in ggml. The rest is most of the source, and compiles far sooner like this.
cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL target_compile_options llama PRIVATE -O1)
cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL target_compile_options mtmd PRIVATE -O1)
