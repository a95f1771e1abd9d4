// From a user's source to PTX: finding nvcc and headers, errors, the names of kernels, and the cache.
#include "device/compile_cache.h"
#include "device/kernel_names.h"
#include "device/tools.h"
#include "tests/kernels/project.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("flags, includes and paths start from the program's folder") {
  const Project project;
  project.add("my headers/value.h", "__device__ inline void put(float* y) {\n  y[threadIdx.x] = VALUE;\n}\n");
  project.add("src/k.cu", "#include \"value.h\"\n__global__ void k(float* y) { put(y); }\n");
  const Variable value("TPCHECK_TEST_VALUE", "42");
  const Variable folder("TPCHECK_TEST_FOLDER", "src");
  const std::string head =
      "output y : f32 = iota(1)\nsource \"${TPCHECK_TEST_FOLDER}/k.cu\" \"-Imy headers\" "
      "\"-DVALUE=$TPCHECK_TEST_VALUE\"\n";
  const fs::path relative = fs::relative(project.path("p.tp"));
  require_close(Trial(head + "launch k<<<1, 1>>>(y)", {.path = relative})["y"], {42});

  const Location source = Trial(head + "launch k<<<1, 2>>>(y)", {.path = relative}).result.findings.at(0).source;
  CHECK(to_string(source) == (relative.parent_path() / "my headers/value.h:2").string());
}

TEST_CASE("a source that cannot be compiled is an error with its place and cause") {
  const Project project;
  project.add("bad.cu", "__global__ void k(float* y) {\n  y[0] = missing;\n}\n");
  project.add("lost.cu", "\n\n#include \"nowhere.h\"\n");
  project.add("k.txt", "");
  const auto error = [&](const std::string& source) {
    return project.error("output y : f32 = 1\nsource " + source + "\nlaunch k<<<1, 1>>>(y)");
  };
  check_starts(error(R"("bad.cu")"), "bad.cu:2:", R"(identifier "missing" is undefined)");
  check_starts(error(R"("lost.cu")"), "lost.cu:3:", "nowhere.h");
  check_starts(error(R"("bad.cu" "--no-such-flag")"), "p.tp:2:", "no-such-flag");
  check_starts(error(R"("bad.cu" "-I$TPCHECK_TEST_UNSET")"), "p.tp:2:", "not set");
  check_starts(error(R"("absent.cu")"), "p.tp:2:", "absent.cu");
  check_starts(error(R"("k.txt")"), "p.tp:2:", ".ptx");
}

TEST_CASE("nvcc is looked for on PATH, then in CUDA_HOME, then where the build found it") {
  const Project project;
  for (const char* name : {"path/nvcc", "home/bin/nvcc"}) {
    project.add(name, "");
    fs::permissions(project.path(name), fs::perms::owner_all);
  }
  const auto found_with = [&](const std::string& path, const std::string& home) {
    const Variable path_variable("PATH", "/no/such/folder:" + project.path(path).string());
    const Variable home_variable("CUDA_HOME", project.path(home));
    return find_nvcc();
  };
  CHECK(found_with("path", "home") == project.path("path/nvcc"));
  CHECK(found_with("none", "home") == project.path("home/bin/nvcc"));
  project.add("folders/nvcc/README", "");
  CHECK(found_with("folders", "home") == project.path("home/bin/nvcc"));
  CHECK(fs::file_size(found_with("none", "none")) > 0);
}

TEST_CASE("kernels are found in preprocessed text, whatever surrounds them") {
  CHECK(kernel_names_in(R"cu(# 1 "namespace x {"
    namespace a::b __attribute__((visibility("default"))) { const char* s = R"x(}")x"; char c = '}'; int n = 1'000;
      using namespace std; namespace alias = std;
      template <int N> __attribute__((global)) std::enable_if_t<(N > 0) && f(N)> one(int) { if (N) {} }
      template <> __attribute__((global)) void one<2>(int) {}
      namespace { extern "C" { __attribute__((global)) void __attribute__((launch_bounds(32))) two(); } }
    }
    __attribute__((global)) void a::b::two() {}
    __attribute__((device)) void helper();
# 7 "b.h" 2
    void __attribute__((global)) three() {})cu") ==
        KernelNames{{"a::b::one", "namespace x {"}, {"a::b::two", "namespace x {"}, {"three", "b.h"}});
}

TEST_CASE("the cache compiles again only when the key or an input differs") {
  const Project files;
  const CompileCache cache(files.path("cache"));
  int runs = 0;
  const auto get = [&](const std::string& key, const CompileCache& from) {
    return from.get(key, files.path(""), [&] {
      ++runs;
      return CompileCache::Product{key + read_file(files.path("a.h")), {"a.h", "absent.h"}};
    });
  };
  for (const auto& [text, expected] : {std::pair("1", 1), {"1", 1}, {"2", 2}, {"1", 2}}) {
    files.add("a.h", text);
    CHECK(get("k", cache) == std::string("k") + text);
    CHECK(runs == expected);
  }
  CHECK((get("other", cache) == "other1" && runs == 3));
  files.add("absent.h", "");
  CHECK((get("k", cache) == "k1" && runs == 4));

  for (const fs::path& file : fs::directory_iterator(files.path("cache")))
    fs::resize_file(file, fs::file_size(file) - 1);
  CHECK((get("k", cache) == "k1" && runs == 5));
  CHECK(get("k", CompileCache(files.path("a.h/cannot be made"))) == "k1");
  files.add("cache/not ours", "kept");
  get("third", CompileCache(files.path("cache"), 0));
  CHECK(std::distance(fs::directory_iterator(files.path("cache")), {}) == 1);
}

TEST_CASE("a cached source follows its headers, and a header that comes to hide one") {
  const Project files;
  files.add("k.cu", "#include <value.h>\n__global__ void k(float* y) { *y = kValue + __CUDA_ARCH__; }\n");
  const auto value_with = [&](const std::string& header, int value) {
    files.add(header, fmt::format("constexpr int kValue = {};\n", value));
    return files
        .run(R"(output y : f32 = 1
                        source "k.cu" "-Ifirst" "-I" "se cond" "-arch=sm_75" "-gencode" "arch=compute_80,code=sm_80" "-std=c++20"
                        launch k<<<1, 1>>>(y))")["y"]
        .value(0);
  };
  CHECK(value_with("se cond/value.h", 1) == 901);
  CHECK(value_with("se cond/value.h", 2) == 902);
  CHECK(value_with("first/value.h", 3) == 903);
}

TEST_CASE("a cached source follows a header that appears beside the one that includes it") {
  const Project files;
  files.add("k.cu", "#include \"detail/outer.h\"\n__global__ void k(float* y) { *y = kValue; }\n");
  files.add("detail/outer.h", GENERATE("#  include \"value.h\"\n", "#define NAME \"value.h\"\n#include NAME\n"));
  for (const auto& [header, value] : {std::pair("shared/value.h", 1), std::pair("detail/value.h", 2)}) {
    files.add(header, fmt::format("constexpr int kValue = {};\n", value));
    require_close(files.run("output y : f32 = 1\nsource \"k.cu\" \"-Ishared\"\nlaunch k<<<1, 1>>>(y)")["y"],
                  {1.0 * value});
  }
}

TEST_CASE("a cached source follows a file of options") {
  const Project files;
  files.add("k.cu", "__global__ void k(float* y) { *y = VALUE; }\n");
  for (const int value : {1, 2}) {
    files.add("flags.rsp", fmt::format("-DVALUE={}\n", value));
    require_close(
        files.run("output y : f32 = 1\nsource \"k.cu\" \"--options-file\" \"flags.rsp\"\nlaunch k<<<1, 1>>>(y)")["y"],
        {1.0 * value});
  }
}

// A stand-in with the layout of PyTorch's headers, as a build without CUDA has them.
TEST_CASE("PyTorch's headers are found from one flag, or from python3") {
  const Project files;
  files.add("site/torch/__init__.py", "");
  files.add("site/torch/include/torch/extension.h", "#include <torch/all.h>\nint TORCH_EXTENSION_NAME(1);\n");
  files.add("site/torch/include/torch/csrc/api/include/torch/all.h", R"(#ifndef C10_CUDA_NO_CMAKE_CONFIGURE_FILE
#include <c10/cuda/impl/cuda_cmake_macros.h>
#endif
namespace c10 { struct BFloat16 { unsigned short bits; }; }
)");
  files.add("k.cu",
            "#include <torch/extension.h>\n"
            "__global__ void k(c10::BFloat16* y, c10::BFloat16 value) { *y = value; }\n"
            "void host() { k<<<1, 1>>>(nullptr, {}); }\n");
  const auto text = [](const std::string& flags) {
    return fmt::format("output y : bf16 = 1.5\nsource \"k.cu\" {}\nlaunch k<<<1, 1>>>(y, 1.5)", flags);
  };
  require_close(files.run(text("\"-Isite/torch/include\""))["y"], {1.5});
  const Variable path("PYTHONPATH", files.path("site"));
  require_close(files.run(text(""))["y"], {1.5});
}

}  // namespace
}  // namespace tpcheck::test
