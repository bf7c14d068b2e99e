# llama.cpp's library for its own tools takes two fifths of the build, and the binding never loads it.
set(LLAMA_BUILD_COMMON OFF)
