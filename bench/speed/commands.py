"""The commands from start to exit, on every core."""

from speed.programs import NORM, of_rows, product
from speed.tables import Goal, Table, worst
from speed.timing import FOLDER, REPEATS, ROOT, saved, time_command

SMALL = {"Product, 37 × 41 × 43": product(37, 41, 43), "Softmax, 7 × 37": of_rows("softmax(x)", 7, 37)}
LARGE = {
    "Product, 129 × 1001 × 333": product(129, 1001, 333),
    "GELU, 257 × 1001": of_rows("gelu(x)", 257, 1001),
    "Softmax, 3 × 30,011": of_rows("softmax(x)", 3, 30011),
    "LayerNorm, 5003 × 7": of_rows(NORM, 5003, 7),
}
COMMANDS = {
    "check": [],
    "prove": [],
    "fuzz": ["--cases", "10"],
    "run": ["--outputs", "y.safetensors"],
    "compare": ["--outputs", "y.safetensors"],
    "audit": [],
    "tensors": [],
}


def run() -> list[Goal]:
    table = Table("In ms", "Target", *(f"`{name}`{', 10 cases' if name == 'fuzz' else ''}" for name in COMMANDS))
    goals = []
    for title, program in (SMALL | LARGE).items():
        path, is_small = saved(program), title in SMALL
        for target in ("sm_80", "sm_89", "sm_90", "rdu") if is_small else ("sm_90", "rdu"):
            times = {
                name: time_command(name, path, "--target", target, *more, repeats=REPEATS if is_small else 1).seconds
                for name, more in COMMANDS.items()
            }
            table.row(title, f"`{target}`", *(1e3 * taken for taken in times.values()))
            if is_small:
                goals.append(Goal(f"`check` of a small program: {title}, `{target}`", times["check"], "s", most=0.3))

    table = Table("With the PTX cached", "ms")
    for name, file in (("check", "dot.tp"), ("check", "softmax.tp"), ("init", "softmax.cu")):
        taken = time_command(name, ROOT / "corpus" / "ops" / file).seconds
        table.row(f"`{name} corpus/ops/{file}`", 1e3 * taken)
        if name == "check":
            goals.append(Goal(f"`check` of a small program: `corpus/ops/{file}`", taken, "s", most=0.3))
    return [worst(goals)]


def run_corpus() -> list[Goal]:
    taken = time_command("check", ROOT / "corpus", repeats=1, TPCHECK_CACHE=str(FOLDER / "cache")).seconds
    return [Goal("`check corpus`, with nothing cached", taken, "s", most=60)]
