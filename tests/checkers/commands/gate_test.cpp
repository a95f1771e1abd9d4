// The files of a report, as the programs that read them see them.
#include <nlohmann/json.hpp>

#include "tests/checkers/audit/tiny_model.h"
#include "tests/checkers/commands/shell.h"

namespace tpcheck::test {
namespace {

using Json = nlohmann::json;

const std::string kFixedThird = "input x : f32[8] in [-4, 4]\noutput y : bf16 = x / 3\n";
const std::string kOddName = "blk.0.</script><b id=odd>\"&amp;|[a](b)`{0}\x1b\xff\n*x*\xc2\x9b";

std::string xpath(const Workspace& space, const std::string& path) {
  const Exit exit = shell(space, fmt::format("xmllint --xpath '{}' junit.xml", path));
  require_exit(exit, 0);
  return exit.output.substr(0, exit.output.find_last_not_of('\n') + 1);
}

// What `script` returns, once the page has drawn itself.
std::string in_browser(const Workspace& space, const std::string& page, const std::string& script) {
  space.write("probed.html",
              replaced(read_file(space.path(page)), "</body>",
                       fmt::format("<script>document.documentElement.textContent = (() => {{ {} }})();</script></body>",
                                   script)));
  const Exit exit = shell(space,
                          "chromium --headless --no-sandbox --user-data-dir=browser --disable-background-networking "
                          "--dump-dom probed.html 2>/dev/null");
  require_exit(exit, 0);
  return exit.output.substr(0, 2000);
}

// The number of plots with coloured ink of their first series.
const std::string kCountDrawn = R"(const drawn = [...document.querySelectorAll("canvas")].filter((canvas) => {
    const {left, top, width, height} = Chart.getChart(canvas).chartArea;
    const pixels = new Uint32Array(canvas.getContext("2d").getImageData(left, top, width, height).data.buffer);
    return pixels.filter((pixel) => pixel == 0xffd06f2f).length > 100;
  }).length;)";

TEST_CASE("JUnit, SARIF and Markdown tell each verdict", "[gate]") {
  const Workspace space;
  space.write("k/good.tp", kFixedThird + "prove finite(y)");
  space.write("k/bad one.tp", kFixedThird + "prove error(y) <= 0.0001");
  space.write(
      "k/open.tp",
      "input a : f32[4] in [1, 2]\noutput y : f32 = sqrt(a * a - a * a) + a\nprove finite(y)\nallow outside-plan");
  require_exit(call(space, "check k missing.tp --junit junit.xml --sarif r.sarif --markdown r.md"), 2);
  CHECK(xpath(space,
              "concat(count(//testsuite), count(//failure), /*/@failures, count(//error), /*/@errors, "
              "count(//testcase) = /*/@tests)") == "41122true");
  CHECK(contains(xpath(space, "string(//failure/../@name)"), "prove error(y) <= 0.0001"));
  CHECK(contains(xpath(space, "string(//failure)"), ".safetensors"));

  const Json results = Json::parse(read_file(space.path("r.sarif"))).at("runs").at(0).at("results");
  REQUIRE(results.size() == 3);
  CHECK((results[0]["ruleId"] == "refuted" && results[0]["level"] == "error" && results[1]["level"] == "warning" &&
         results[2]["level"] == "error"));
  CHECK(results[0]["locations"][0]["physicalLocation"] ==
        Json::parse(R"({"artifactLocation": {"uri": "k/bad%20one.tp"}, "region": {"startLine": 3}})"));
  const std::string summary = read_file(space.path("r.md"));
  CHECK((summary.starts_with("## tpcheck: error") && contains(summary, "| k/good.tp | pass | 1 of 1 | 0 |") &&
         contains(summary, "### k/bad one.tp: fail")));
  require_exit(call(space, "check k/good.tp --junit a --sarif ./a"), 2, {"overwrite"});
}

TEST_CASE("a name stays text in every format", "[gate]") {
  const Workspace space;
  space.write("<i>'.gguf", Gguf().tensor(kOddName, 0, {1, 2}, bytes_of(1.0F, HUGE_VALF)).bytes());
  const Exit exit =
      call(space, R"(audit "<i>'.gguf" --html r.html --json r.json --junit junit.xml --sarif r.sarif --markdown r.md)");
  require_exit(exit, 1, {"\\x1b", "\\xc2\\x9b"});
  CHECK(contains(xpath(space, "string(//failure/@message)"), "</script><b id=odd>\"&amp;|[a](b)`{0}"));
  CHECK(contains(Json::parse(read_file(space.path("r.sarif")))["runs"][0]["results"][0]["message"]["text"],
                 R"([a\]\(b)`{{0}})"));
  CHECK(contains(read_file(space.path("r.md")), R"(\</script\>\<b id=odd\>"\&amp;\|\[a\](b)\`{0}\\x1b \*x\*)"));
  const Json report = Json::parse(read_file(space.path("r.json")))["programs"][0];
  CHECK(report["audit"]["command"].get<std::string>().starts_with(R"(tpcheck audit '<i>'\''.gguf' --html)"));
  CHECK(contains(in_browser(space, "r.html", R"(const text = "<\/script><b id=odd>\"&amp;";
      return ["seen", document.querySelectorAll("b, i").length, ...["li", "td", "option + option"].map((tag) => document.querySelector(tag).textContent.includes(text))];)"),
                 "seen,0,true,true,true"));
}

TEST_CASE("a page draws its plots and sorts its tables, and a failed run leaves it", "[gate]") {
  const Workspace space;
  const TinyModel model("llama");
  model.write_gguf(space, BlockFormat::Q4_0);
  model.write_folder(space);
  require_exit(call(space, "audit model.gguf --against original --html r.html --budget 1"), 0, {"KL divergence"});
  CHECK(contains(in_browser(space, "r.html", kCountDrawn + R"(
      const table = [...document.querySelectorAll("h2")].find((title) => title.textContent.startsWith("Weights")).parentElement.querySelector("table");
      const orders = [-1, 1].map((sign) => {
        table.rows[0].cells[3].querySelector("button").click();
        return [...table.tBodies[0].rows].map((row) => sign * row.cells[3].textContent).every((x, i, all) => i == 0 || all[i - 1] <= x);
      });
      return [document.querySelector("h2").textContent, drawn, document.querySelectorAll(".heat").length, ...orders, document.querySelectorAll("[src], [href]").length];)"),
                 "Conclusion,3,2,true,true,0"));
  const std::string page = read_file(space.path("r.html"));
  space.write("model.gguf", read_file(space.path("model.gguf")).substr(0, 5000));
  require_exit(call(space, "audit model.gguf --html r.html"), 2, {"truncated"});
  CHECK(read_file(space.path("r.html")) == page);

  space.write("s.tp",
              "steps 50\ninput x : f32[4] in [0, 1]\nstate s : f32[4] = 0\nh : bf16 = x / 3\nnext s = 0.9 * s + h");
  require_exit(call(space, "audit s.tp --html s.html"), 0, {"State drift", "targets side by side"});
  CHECK(contains(in_browser(space, "s.html", kCountDrawn + "return `drawn ${drawn}`;"), "drawn 2"));
}

TEST_CASE("a baseline fails what has grown, and never passes with nothing compared", "[gate]") {
  const Workspace space;
  space.write("k/p.tp", replaced(kFixedThird, "bf16", "f16"));
  require_exit(call(space, "check k --json base.json"), 0);
  require_exit(call(space, "check \"$PWD/k/p.tp\" --baseline base.json"), 0);
  require_exit(call(space, "check k --baseline base.json --json base.json"), 2, {"overwrite"});
  space.write("k/p.tp", replaced(kFixedThird, "bf16", "f32"));
  require_exit(call(space, "check k --baseline base.json"), 0);
  space.write("k/p.tp", kFixedThird);
  require_exit(call(space, "check k --baseline base.json"), 1,
               {"the proved error of y has grown", "the measured rms error of y"});
  require_exit(call(space, "prove k --baseline base.json --slack 710%"), 0, {"were not taken"});
  space.write("new.tp", kFixedThird);
  require_exit(call(space, "check new.tp --baseline base.json"), 3, {"no figure"});
  for (const char* text :
       {"", "[]", R"({"version": 2, "programs": []})", R"({"version": 1, "programs": [{"path": 3}]})"}) {
    space.write("bad.json", text);
    require_exit(call(space, "check k --baseline bad.json"), 2, {"no baseline"});
  }

  const TinyModel model("gpt2");
  model.write_folder(space);
  require_exit(call(space, "audit original --weights q8_0 --json model.json"), 0);
  require_exit(call(space, "audit original --weights q8_0 --baseline model.json --threads 1"), 0);
  require_exit(call(space, "audit original --weights q5_0 --baseline model.json"), 1,
               {"KL divergence of the logits has grown"});
  require_exit(call(space, "audit original --weights q5_0 --baseline model.json --target rdu"), 1);
  require_exit(call(space, "audit original --no-model --baseline model.json"), 3, {"were not taken"});
  require_exit(call(space, "audit original --baseline model.json --ranges model.json"), 2, {"overwrite"});
}

TEST_CASE("the CMake function adds programs to CTest", "[gate]") {
  const Workspace space;
  space.write("p/good.tp", kFixedThird);
  space.write("p/a bad.tp", kFixedThird + "prove exact(y)");
  space.write("p/open.tp", kFixedThird + "allow outside-plan\nprove finite(y)");
  space.write(
      "p/CMakeLists.txt",
      fmt::format("cmake_minimum_required(VERSION 3.25)\nproject(p "
                  "NONE)\nenable_testing()\ninclude(\"{}/cmake/TpcheckTests.cmake\")\n"
                  "tpcheck_add_tests(PROGRAMS good.tp \"a bad.tp\" open.tp OPTIONS --target rdu SKIP_UNDECIDED)",
                  source_dir().string()));
  require_exit(shell(space, fmt::format("cmake -S p -B b -G Ninja -DTPCHECK_EXECUTABLE='{}' && ctest --test-dir b",
                                        TPCHECK_PROGRAM)),
               8, {"1 tests failed out of 3", "tpcheck.a bad.tp (Failed)", "tpcheck.open.tp (Skipped)"});
}

}  // namespace
}  // namespace tpcheck::test
