# Takes the place of the pybind11 that kaldifeat would download. torch's wheel has the headers,
# and with those the two always agree on pybind11's ABI.
function(pybind11_add_module name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE $ENV{PYTHON_HEADERS})
  set_target_properties(${name} PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
endfunction()
