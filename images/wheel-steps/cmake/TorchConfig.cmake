# Takes the place of torch's own, which demands a CUDA toolkit even of a project with no GPU code.
include_directories(SYSTEM "${TORCH_DIR}/include" "${TORCH_DIR}/include/torch/csrc/api/include")
foreach(name torch torch_cpu c10)
  list(APPEND TORCH_LIBRARIES "${TORCH_DIR}/lib/lib${name}.so")
endforeach()
set(TORCH_CXX_FLAGS "-D_GLIBCXX_USE_CXX11_ABI=$ENV{TORCH_CXX11_ABI}")
