# Fails if two C++ files define a type of one name in one namespace. The linker would silently mix their members.
FNR == 1 { depth = 0 }
/^namespace.*\{$/ { ++depth; space[depth] = space[depth - 1] "::" ($2 == "{" ? FILENAME : $2) }
/^\}  \/\/ namespace/ { --depth }
{ sub(/ TPCHECK_API/, "") }
/^(struct|class|union|enum class|enum) [A-Za-z0-9_]+ [^;]*\{/ {
  name = space[depth] "::" ($2 == "class" ? $3 : $2)
  if (name in file && file[name] != FILENAME) {
    print FILENAME ":" FNR ": " name " is also defined in " file[name]
    failed = 1
  }
  file[name] = FILENAME
}
END { exit failed }
