# Writes embedded.cpp, which holds the text of FILES under ROOT.
set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${ROOT}/${name} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE embedded.cpp "#include \"compiler/support/embedded.h\"
const std::map<std::string_view, std::string_view>& diecast::get_embedded_files() {
  static const std::map<std::string_view, std::string_view> files = {\n${entries}};
  return files;
}
")
