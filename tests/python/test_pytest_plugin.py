from importlib.metadata import entry_points

import pytest

RIGHT = "input x : f32[4] in [-1, 1]\noutput y : bf16 = x * x\n"
WRONG = RIGHT + "prove error(y) <= 1e-9\n"
# A checkout has no entry point.
PLUGIN = [] if "tpcheck" in entry_points(group="pytest11").names else ["-p", "tpcheck.pytest_plugin"]


@pytest.fixture
def run(pytester):
    return lambda *words: pytester.runpytest_inprocess(*PLUGIN, "-v", *words)


def test_programs_are_tests_and_libraries_are_not(pytester, run):
    pytester.makefile(".tp", right='import "lib/f.tp"\n' + RIGHT, wrong=WRONG, bad="input x : f33")
    pytester.makefile(".tp", **{"lib/f": "function f(x) = x", "faulty/skipped": WRONG})
    (pytester.path / "faulty/.tpcheck-skip").touch()
    result = run()
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["right.tp::check PASSED*", "*bad.tp:1: error: *f33*", "*wrong.tp:3: refuted*"])
    result.stdout.no_fnmatch_line("*Traceback*")
    run("faulty").assert_outcomes(failed=1)
    run("-m", "not tpcheck").assert_outcomes(deselected=3)


def test_each_saved_case_is_replayed_as_a_test(pytester, run):
    program = pytester.makefile(".tp", square=WRONG)
    run("--tpcheck-save").assert_outcomes(failed=1)
    (case,) = (pytester.path / "square.cases").iterdir()
    run(f"square.tp::case[{case.stem}]").assert_outcomes(failed=1)
    program.write_text(WRONG.replace("bf16", "f64").replace("1e-9", "1e-6"))
    run().assert_outcomes(passed=2)
    program.write_text(RIGHT.replace("[4]", "[5]"))
    run("-k", "case").stdout.fnmatch_lines(["*a saved case does not fit the program*"])


def test_undecided_fails_unless_it_is_skipped(pytester, run):
    pytester.makefile(".tp", undefined="input x : f32 in [-2, -1]\noutput y : f32 = sqrt(x)")
    run().assert_outcomes(failed=1)
    run("--tpcheck-skip-undecided").assert_outcomes(skipped=1)


def test_options_reach_the_command(pytester, run):
    pytester.makefile(".tp", right=RIGHT)
    run("--tpcheck-fuzz=50ms", "--tpcheck-target=rdu", "-rP").stdout.fnmatch_lines(["*fuzzed * on rdu*"])
