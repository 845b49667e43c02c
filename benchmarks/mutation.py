"""How many edits to the algorithms `pqverify check` notices: `make mutation`.

Cosmic Ray writes the edits, and coverage.py records which claims reach each line. Each edit is made
in a copy of the package, where the claims that reach it run until one fails. The cheapest run
first, and those that have noticed other edits to the same file.
"""

import argparse
import ast
import difflib
import json
import multiprocessing
import random
import resource
import secrets
import shutil
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import coverage
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

from benchmarks.tables import print_table, print_target

ROOT = Path(__file__).parent.parent
SUBJECTS = ("probability", "boosting", "halfspaces", "density", "learners")
# Each child starts from a process that has loaded these, and nothing of pqverify.
LIBRARIES = [
    *("hypothesis.strategies", "hypothesis.extra.numpy", "msgspec", "pandas", "scipy.stats", "z3"),
    *(
        "sklearn.ensemble",
        "sklearn.naive_bayes",
        "sympy",
        "sympy.combinatorics",
        "sympy.tensor.tensor",
    ),
]
# Replacing an operator by one of these nearly always raises an error, which any check notices.
UNLIKELY = ("Shift", "_BitAnd", "_BitOr", "_BitXor", "_Is", "_IsNot", "_Mod", "_Pow", "_Invert")
MAX_BYTES = 4 * 2**30
# A claim is taken to be in an endless loop after this many CPU seconds, and times its usual ones.
SPARE_SECONDS, MAX_SLOWDOWN = 8, 3

PLANTED = [
    ("boosting/constants.py", "eta=epsilon / 2 if eta is None else eta", "eta=epsilon / 2"),
    ("boosting/distinguishing.py", "Fraction(train - test, runs)", "Fraction(test - train, runs)"),
    ("boosting/distinguishing.py", "draw(sampler.test, slot)", "draw(sampler.train, slot)"),
    ("boosting/programs.py", "if n.selects) >= whole)", "if n.selects) > 0)"),
    ("boosting/programs.py", "disputed |= hypothesis(", "disputed &= hypothesis("),
    ("boosting/reductions.py", "self.size, self.delta)", "self.size, 1 - self.delta)"),
    ("halfspaces/rules.py", "spread) + rounding + _UNDERFLOW", "spread) + _UNDERFLOW"),
    ("halfspaces/peeling.py", "math.ceil(4 * dim * math.log(", "math.ceil(math.log("),
    ("halfspaces/learner.py", "peeling.peel(", "None and peeling.peel("),
    ("density/metric.py", "distances(matrix, second)).max()", "distances(matrix, second)).mean()"),
]


class Edit(NamedTuple):
    file: str
    line: int
    source: str

    def __str__(self):
        lines = (ROOT / self.file).read_text().splitlines(), self.source.splitlines()
        changed = [each.strip() for each in difflib.ndiff(*lines) if each[0] in "+-"]
        return f"{self.file}:{self.line}: " + " ".join(f"`{' '.join(c.split())}`" for c in changed)


def algorithm_files(subjects):
    """Of `PQClassifier`, only the bound is promised, so its scores are left out."""
    paths = (path for folder in subjects for path in (ROOT / "pqverify" / folder).rglob("*.py"))
    left_out = {"claims", "selective", "pq_classifier.py", "faulty_example.py"}
    return sorted(str(path.relative_to(ROOT)) for path in paths if not left_out & {*path.parts})


def _child(pipe, root, function, arguments):
    sys.path.insert(0, str(root))
    warnings.showwarning = lambda *_: None  # Edited code overflows, and divides by zero.
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    pipe.send(function(*arguments))


def limit_time(seconds):
    """The signal's default action ends this process, which no claim can catch."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def isolated(root, function, *arguments):
    """Call it with the package under `root`. None if it dies or passes its CPU time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LIBRARIES)
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(theirs, root, function, arguments))
    process.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return None
    finally:
        process.join()


def first_failure(seconds):
    """The first claim that fails and its verdict, or []. `seconds` has each one's usual time."""
    try:
        limit_time(SPARE_SECONDS)
        from pqverify import check

        for id, usual in seconds.items():
            limit_time(SPARE_SECONDS + MAX_SLOWDOWN * usual)
            result = check(id, jobs=1)
            if (verdict := result.claims[0].verdict) not in ("proved", "held"):
                return [id, str(verdict)]
            if not all(each.refuted for each in result.errata):
                return [id, "an erratum survived"]
    except Exception as error:
        return ["importing", type(error).__name__]
    return []


def measure_reach(subjects):
    """Each claim's CPU time, and for each file its statements and the claims that run each line."""
    files = algorithm_files(subjects)
    tracer = coverage.Coverage(data_file=None, include=[str(ROOT / file) for file in files])
    tracer.start()
    from pqverify import list_claims
    from pqverify.commands.catalogue import Selection

    claims, seconds = Selection.of(subjects).open()[0].claims, {}
    for id in (each.id for each in list_claims(*subjects) if claims[each.id].checker):
        tracer.switch_context(id)
        start = time.process_time()
        if failure := first_failure({id: 600}):
            raise SystemExit(f"with no edit, {failure[0]} is {failure[1]}")
        seconds[id] = time.process_time() - start
    tracer.stop()
    found = {}
    for file in files:
        _, statements, _, missing, _ = tracer.analysis2(str(ROOT / file))
        lines = tracer.get_data().contexts_by_lineno(str(ROOT / file))
        found[file] = {"statements": len(statements), "missing": missing, "lines": [*lines.items()]}
    return {"seconds": seconds, "files": found}


def claims_that_reach(reach, file, line=None):
    """A line that runs only on import, as a constant does, takes the file's."""
    lines = dict(reach["files"][file]["lines"])
    statements = [
        range(node.lineno, node.end_lineno + 1)
        for node in ast.walk(ast.parse((ROOT / file).read_text()))
        if isinstance(node, ast.stmt) and node.lineno <= (line or 0) <= node.end_lineno
    ]
    ids = {id for each in min(statements, key=len, default=()) for id in lines.get(each, ())}
    if ids == {""} or not statements:  # A decorator is in no statement.
        ids = {id for each in lines.values() for id in each}
    return sorted(ids - {""})


def _ignored_spans(source):
    """Annotations, and the messages of errors."""
    for node in ast.walk(ast.parse(source)):
        parts = [getattr(node, "annotation", None), getattr(node, "returns", None)]
        for part in filter(None, [*parts, node if isinstance(node, ast.Raise) else None]):
            yield (part.lineno, part.col_offset), (part.end_lineno, part.end_col_offset)


def _is_another_program(source, original):
    """Adding 1 to 1e200 changes nothing, and the `*` of a signature cannot be replaced."""
    try:
        return ast.dump(ast.parse(source)) != ast.dump(ast.parse(original))
    except SyntaxError:
        return False


def random_edits(files, rng):
    """Every place that can be edited, in random order, each with one of its edits."""
    names = [name for name in sorted(plugins.operator_names()) if not name.endswith(UNLIKELY)]
    operators = [kind() for kind in map(plugins.get_operator, names) if not kind.arguments()]
    places = defaultdict(list)
    for file in files:
        source = (ROOT / file).read_text()
        nodes, ignored = list(ast_nodes(get_ast(source))), list(_ignored_spans(source))
        for operator in operators:
            starts = (start for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, start in enumerate(starts):
                if not any(first <= start < last for first, last in ignored):
                    places[file, start].append((operator, occurrence))
    for file, start in rng.sample(sorted(places), len(places)):
        original = (ROOT / file).read_text()
        source = mutate_code(original, *rng.choice(places[file, start]))
        if _is_another_program(source, original):
            yield Edit(file, start[0], source)


def planted_edits(files):
    for name, old, new in PLANTED:
        if (file := f"pqverify/{name}") in files:
            source = (ROOT / file).read_text()
            yield Edit(file, source[: source.index(old)].count("\n") + 1, source.replace(old, new))


def tests_fail(file):
    """The subject's tests simulate its guarantees on inputs that the claims do not draw."""
    import pytest

    import pqverify  # noqa: F401  The edited copy must be loaded before pytest adds its paths.

    limit_time(600)
    folder = ROOT / "tests" / Path(file).parts[1].replace("probability", "halfspaces")
    return pytest.main(["-xq", "--tb=no", "-p", "no:cacheprovider", str(folder)]) != 0


def outcome_of(edit, reach, copy, notices, simulate=False):
    """`notices` counts the edits to each file that each claim has noticed, and gets this one."""
    ids, path = claims_that_reach(reach, edit.file, edit.line), copy / edit.file
    ids.sort(key=lambda id: reach["seconds"][id] / (1 + 3 * notices[edit.file, id]))
    compiled = f"__pycache__/{path.stem}.*"
    try:
        path.write_text(edit.source)
        [each.unlink() for each in path.parent.glob(compiled)]
        failure = isolated(copy, first_failure, {id: reach["seconds"][id] for id in ids})
        if failure is None:
            return "noticed", "it passed the limit of time or memory"
        if failure:
            notices[edit.file, failure[0]] += 1
            return "noticed", ": ".join(failure)
        if simulate and isolated(copy, tests_fail, edit.file) is not False:
            return "survived", f"{len(ids)} claims; HARMFUL, since the tests fail"
        return "survived", f"{len(ids)} claims" + "; the tests pass too" * simulate
    finally:
        shutil.copy(ROOT / edit.file, path)
        [each.unlink() for each in path.parent.glob(compiled)]


def print_reach(reach):
    rows, run, total = [], Counter(), Counter()
    for file, found in reach["files"].items():
        subject, reached = Path(file).parts[1], found["statements"] - len(found["missing"])
        run[subject] += reached
        total[subject] += found["statements"]
        if ids := claims_that_reach(reach, file):
            rows.append([file, f"{reached} of {found['statements']}", str(len(ids))])
    print_table(["File", "Statements run", "Claims that run them"], rows)
    for subject in total:
        share = run[subject] / total[subject]
        measured = f"{share:.1%}, {run[subject]} of {total[subject]}"
        print_target(f"The claims run 95% of {subject}", measured, share >= 0.95)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=SUBJECTS)
    parser.add_argument("--edits", type=int, default=20, help="the size of the random sample")
    parser.add_argument("--quick", action="store_const", dest="edits", const=0, default=20)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--only", type=int, nargs="+", help="run just these edits of the sample")
    parser.add_argument("--simulate", action="store_true", help="run the tests on each survivor")
    parser.add_argument("--reach", type=Path, help="keeps the coverage, for runs on the same code")
    options = parser.parse_args()
    if options.reach and options.reach.exists():
        reach = json.loads(options.reach.read_text())
    elif not (reach := isolated(ROOT, measure_reach, options.subjects)):
        raise SystemExit("the claims must pass before any edit is tried")
    elif options.reach:
        options.reach.write_text(json.dumps(reach))
    print_reach(reach)
    files, counts, notices = algorithm_files(options.subjects), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "pqverify", (copy := Path(folder)) / "pqverify")
        for edit in () if options.only else planted_edits(files):
            print("- planted:", *outcome_of(edit, reach, copy, notices), edit, flush=True)
        print(f"\nRandom edits, with --seed {options.seed}:\n")
        edits = random_edits(files, random.Random(options.seed))
        for number, edit in zip(range(1, options.edits + 1), edits, strict=False):
            if options.only and number not in options.only:
                continue
            outcome, reason = outcome_of(edit, reach, copy, notices, options.simulate)
            counts[outcome] += 1
            print(f"{number}. {outcome} ({reason}) {edit}", flush=True)
    print(f"\n`check` noticed {counts['noticed']} of {counts.total()}. Read each survivor.")


if __name__ == "__main__":
    main()
