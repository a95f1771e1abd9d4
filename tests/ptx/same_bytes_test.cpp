#include "tests/ptx/bodies.h"

// Races of stores whose bytes are another thread's too, or are there already.
namespace tpcheck::test {
namespace {

TEST_CASE("lanes may store one value to one place, but any lane's other value races", "[ptx]") {
  const auto body = [](int odd_lane) {
    return fmt::format(R"(.shared .align 4 .b32 word; setp.eq.u32 %p0, %i, {}; selp.u32 %r1, 9, 7, %p0;
      st.shared.u32 [word], %r1; bar.sync 0; ld.shared.u32 %r0, [word];)",
                       odd_lane);
  };
  CHECK(results_of(body(32)) == Ints(32, 7));
  for (int lane = 0; lane < 32; ++lane) CHECK(fault_of(body(lane) + kStoreResult).kind == FindingKind::Race);
}

TEST_CASE("a store of one value by all lanes races with what one of them read before", "[ptx]") {
  // The upper half stores 16 and all read it. Then all store 0.
  CHECK(fault_of(R"(.shared .align 4 .b32 word; mov.u32 %r3, 16; mov.u32 %r0, 0;
    L: setp.ge.u32 %p0, %i, %r3; @%p0 st.shared.u32 [word], %r3; ld.shared.u32 %r4, [word]; add.u32 %r0, %r0, %r4;
    sub.s32 %r3, %r3, 16; setp.ge.s32 %p1, %r3, 0; @%p1 bra L;)" +
                 kStoreResult)
            .kind == FindingKind::Race);
}

// Thread `first` stores 7 in a word that has long held 7, and thread `second` stores `value` there. All then read it.
std::string two_stores(bool is_shared, int first, const char* between, int second, int value) {
  return fmt::format(R"(.shared .align 4 .b32 word; {}
    setp.eq.u32 %p0, %i, {}; @%p0 st.u32 [%x0], 7; {} setp.eq.u32 %p1, %i, {}; @%p1 st.u32 [%x0], {};
    bar.sync 0; ld.u32 %r0, [%x0];)",
                     is_shared ? "cvta.shared.u64 %x0, word; st.u32 [%x0], 7; bar.sync 0;" : "add.u64 %x0, %in, 28;",
                     first, between, second, value);
}

TEST_CASE("a store of the bytes that are there races with a store of others, in either order", "[ptx]") {
  const bool is_shared = GENERATE(false, true);
  const int first = GENERATE(0, 5, 40);
  const int second = GENERATE(0, 5, 40);
  CAPTURE(is_shared, first, second);
  CHECK(results_of(two_stores(is_shared, first, "", second, 7), 64) == Ints(64, 7));
  CHECK(results_of(two_stores(is_shared, first, "bar.sync 0;", second, 9), 64) == Ints(64, 9));
  const std::string unordered = two_stores(is_shared, first, "", second, 9);
  if (first == second) {
    CHECK(results_of(unordered, 64) == Ints(64, 9));
  } else {
    CHECK(fault_of(unordered + kStoreResult, 64).kind == FindingKind::Race);
  }
}

TEST_CASE("two lanes of one store race though one of them changes nothing", "[ptx]") {
  const int changer = GENERATE(0, 1);
  CHECK(fault_of(fmt::format(R"(setp.eq.u32 %p0, %i, {}; selp.u32 %r1, 9, 3, %p0; setp.lt.u32 %p1, %i, 2;
    @%p1 st.u32 [%in+12], %r1;)",
                             changer))
            .kind == FindingKind::Race);
}

TEST_CASE("clearing a counter that is clear races with another thread's atomic operation", "[ptx]") {
  const char* adders = GENERATE("eq", "le");
  CHECK(fault_of(fmt::format(R"(setp.eq.u32 %p0, %i, 0; @%p0 st.u32 [%in], 0; setp.{}.u32 %p1, %i, 1;
    @%p1 red.add.u32 [%in], 1;)",
                             adders))
            .kind == FindingKind::Race);
}

TEST_CASE("all warps may store a default and then one value, whatever was there", "[ptx]") {
  const int old = GENERATE(0, 7);
  CHECK(results_of(fmt::format(R"(.shared .align 4 .b32 word; st.shared.u32 [word], {}; bar.sync 0;
    st.shared.u32 [word], 0; st.shared.u32 [word], 9; bar.sync 0; ld.shared.u32 %r0, [word];)",
                               old),
                   64) == Ints(64, 9));
}

TEST_CASE("a thread's second store does not undo the race of its first", "[ptx]") {
  const int other = GENERATE(0, 20, 40);
  const int second = GENERATE(1, 2, 3);
  CAPTURE(other, second);
  // Thread `other` stores 1. Thread 33 stores 2, and then `second`.
  const auto body = [&](const char* between) {
    return fmt::format(R"(.shared .align 4 .b32 word; setp.eq.u32 %p0, %i, {}; setp.eq.u32 %p1, %i, 33;
      @%p0 st.shared.u32 [word], 1; @%p1 st.shared.u32 [word], 2; {} @%p1 st.shared.u32 [word], {};
      bar.sync 0; ld.shared.u32 %r0, [word];)",
                       other, between, second);
  };
  CHECK(results_of(body("bar.sync 0;"), 64) == Ints(64, second));
  if (second == 1) {
    CHECK(results_of(body(""), 64) == Ints(64, 1));
  } else {
    CHECK(fault_of(body("") + kStoreResult, 64).kind == FindingKind::Race);
  }
}

TEST_CASE("lanes that store rubbish in one place may then agree on its value", "[ptx]") {
  const std::string rubbish = ".shared .align 4 .b32 word; add.u32 %r3, %i, 100; st.shared.u32 [word], %r3;";
  const std::string load = "bar.sync 0; ld.shared.u32 %r0, [word];";
  CHECK(results_of(rubbish + "bar.warp.sync -1; st.shared.u32 [word], 9;" + load, 96) == Ints(96, 9));
  CHECK(results_of(rubbish + "bar.warp.sync -1; setp.eq.u32 %p0, %i, 31; @%p0 st.shared.u32 [word], 9;" + load) ==
        Ints(32, 9));
  // Of lanes 0 and 1, the second then stores the first's value.
  CHECK(results_of(R"(.shared .align 4 .b32 word; add.u32 %r3, %i, 100; setp.lt.u32 %p0, %i, 2; setp.eq.u32 %p1, %i, 1;
    @%p0 st.shared.u32 [word], %r3; @%p1 st.shared.u32 [word], 100;)" +
                   load) == Ints(32, 100));
}

TEST_CASE("a race of two stores spoils only the bytes in which they differ", "[ptx]") {
  const int stores = GENERATE(1, 2);
  const auto body = [&](int padding, int offset) {
    const char* wide = "@%p1 st.shared.v4.u32 [tile], {5, 6, 7, 8};";
    return fmt::format(R"(.shared .align 16 .b8 tile[16]; setp.eq.u32 %p0, %i, 0; setp.eq.u32 %p1, %i, 63;
      @%p0 st.shared.u32 [tile+12], {}; {} {} bar.sync 0; ld.shared.u32 %r0, [tile+{}];)",
                       padding, wide, stores == 2 ? wide : "", offset);
  };
  CHECK(results_of(body(1, 0), 64) == Ints(64, 5));
  CHECK(results_of(body(8, 12), 64) == Ints(64, 8));
  CHECK(fault_of(body(1, 12) + kStoreResult, 64).kind == FindingKind::Race);
}

TEST_CASE("any number of instructions may store padding to one slot", "[ptx]") {
  const int first_spare_lane = GENERATE(30, 31);
  std::string body = fmt::format(
      ".shared .align 4 .b32 slot; and.b32 %r3, %i, 31; setp.ge.u32 %p0, %r3, {}; mov.u32 %r0, 7;", first_spare_lane);
  for (int store = 0; store < 300; ++store) body += "add.u32 %r3, %r3, %i; @%p0 st.shared.u32 [slot], %r3;";
  CHECK(results_of(body, 64) == Ints(64, 7));
  CHECK(fault_of(body + "bar.sync 0; ld.shared.u32 %r0, [slot];" + kStoreResult, 64).kind == FindingKind::Race);
}

TEST_CASE("a new race does not revive one from before a barrier", "[ptx]") {
  // All race on word 0. Then lane 0 sets it, in the store with which the others race on word 1.
  CHECK(results_of(R"(.shared .align 4 .b32 words[2]; add.u32 %r3, %i, 100; st.shared.u32 [words], %r3; bar.sync 0;
    min.u32 %r4, %i, 1; mov.u32 %r5, words; mad.lo.u32 %r5, %r4, 4, %r5; add.u32 %r3, %i, 7; st.shared.u32 [%r5], %r3;
    bar.sync 0; ld.shared.u32 %r0, [words];)") == Ints(32, 7));
}

TEST_CASE("a lane's store is gone once all lanes have stored one value over it", "[ptx]") {
  const int lane = GENERATE(0, 5, 31);
  CHECK(results_of(fmt::format(R"(.shared .align 4 .b32 word; setp.eq.u32 %p0, %i, {}; setp.eq.u32 %p1, %i, 0;
    @%p0 st.shared.u32 [word], 1; st.shared.u32 [word], 0; @%p1 st.shared.u32 [word], 0;
    bar.sync 0; ld.shared.u32 %r0, [word];)",
                               lane)) == Ints(32, 0));
}

TEST_CASE("a store that changes nothing hides no race of the read or the write before it", "[ptx]") {
  const std::string start = R"(.shared .align 4 .b32 word; st.shared.u32 [word], 0; bar.sync 0; mov.u32 %r0, 0;
    setp.eq.u32 %p0, %i, 0; setp.eq.u32 %p1, %i, 1;)";
  const char* race = GENERATE(
      "@%p0 ld.shared.u32 %r0, [word]; @%p0 st.shared.u32 [word], %r0; @%p1 ld.shared.u32 %r1, [word]; @%p1 "
      "st.shared.u32 [word], 5;",
      "@%p0 st.shared.u32 [word], 5; @%p0 st.shared.u32 [word], 5; @%p1 ld.shared.u32 %r0, [word];");
  CHECK(fault_of(start + race + kStoreResult).kind == FindingKind::Race);
}

TEST_CASE("a store that changes nothing raises no alarm where one that changes the bytes would not", "[ptx]") {
  const int value = GENERATE(3, 8);
  CHECK(results_of(fmt::format("st.u32 [%in+12], {}; st.u32 [%in+12], 9; bar.sync 0; ld.u32 %r0, [%in+12];", value)) ==
        Ints(32, 9));
  CHECK(results_of("setp.eq.u32 %p0, %i, 5; @%p0 st.u32 [%in+12], 3; ld.u32 %r0, [%in+12];", 64) == Ints(64, 3));
}

TEST_CASE("what a bulk copy wrote needs no proxy fence, though a thread had left the same bytes", "[ptx]") {
  const ptx::Module module(kernel_text(R"(st.shared.v4.u32 [tile], {0, 0, 0, 0};
    mbarrier.init.shared.b64 [done], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [done], 16;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%in], 16, [done];
    WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [done], 0; @!%p0 bra WAIT;
    cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                                       ".shared .align 16 .b8 tile[16];\n.shared .align 8 .b64 done;"),
                           "k.ptx");
  Rig rig;
  const uint64_t out = rig.output<int>(4);
  rig.run(module, "k", shape(1, 1), rig.input(std::vector<int>(4)), out);
  CHECK(rig.read<int>(out) == std::vector<int>(4));
}

TEST_CASE("a store that changes nothing neither asks for a proxy fence nor hides a missing one", "[ptx]") {
  // Thread 0 stores the word again, and thread 1 copies it out.
  const auto findings_with = [](const char* fence) {
    const ptx::Module module(kernel_text(fmt::format(R"(st.shared.v4.u32 [tile], {{7, 7, 7, 7}}; {} bar.sync 0;
      setp.eq.u32 %p0, %i, 0; @%p0 st.shared.v4.u32 [tile], {{7, 7, 7, 7}};
      @!%p0 cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 16;
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                                                     fence),
                                         ".shared .align 16 .b8 tile[16];"),
                             "k.ptx");
    Rig rig;
    const uint64_t out = rig.output<int>(4);
    return rig.launch(module, "k", shape(1, 2), out, out);
  };
  CHECK(findings_with("fence.proxy.async;").empty());
  const std::vector<Finding> findings = findings_with("");
  REQUIRE(findings.size() == 1);
  CHECK_THAT(findings[0].message, Catch::Contains("fence.proxy.async"));
}

}  // namespace
}  // namespace tpcheck::test
