cmake_minimum_required(VERSION 3.20)
project(UlpwisePass LANGUAGES C CXX)

# Give -DLLVM_DIR=... to build against another LLVM.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
separate_arguments(definitions NATIVE_COMMAND "${LLVM_DEFINITIONS}")

add_library(UlpwisePass MODULE UlpwisePass.cpp)
set_target_properties(UlpwisePass PROPERTIES PREFIX "" CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON)
target_include_directories(UlpwisePass SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_options(UlpwisePass PRIVATE ${definitions} -Wall $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)
