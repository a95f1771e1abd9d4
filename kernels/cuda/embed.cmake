# Writes OUTPUT, which defines embedded_ptx() from the PTX in FILES.
set(entries "")
foreach(file ${FILES})
  get_filename_component(family ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND entries "{\"${family}\", R\"ptx(${text})ptx\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"kernels/cuda/builtin/modules.h\"
std::span<const tpcheck::cuda::EmbeddedPtx> tpcheck::cuda::embedded_ptx() {
  using namespace std::string_view_literals;
  static constexpr EmbeddedPtx kFamilies[] = {\n${entries}};
  return kFamilies;
}
")
