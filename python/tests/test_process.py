"""Ctrl-C, the interpreter's exit and `fork`, each in a process of its own."""

import os
import textwrap

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="they send signals and fork")
START = """
import itertools, os, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt_and_stick(*_):
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
"""


@pytest.fixture
def run(script):
    return lambda code: script(START + textwrap.dedent(code))


@pytest.mark.parametrize(
    "call",
    [
        "lisep.run('SELECT f(n) FROM A', [{'n': 1}], functions={'f': interrupt_and_stick})",
        "lisep.run('SELECT f(n) FROM A', itertools.repeat({'n': 1}), functions={'f': interrupt_and_stick})",
        "engine.on('s1', interrupt_and_stick); engine.send('A', {'n': 1}); engine.flush()",
        "engine.on('s1', interrupt_and_stick); engine.send('A', {'n': 1}); engine.close()",
        "engine.on('s1', interrupt_and_stick); engine.send_all(itertools.repeat({'n': 1}))",
        "engine.on('s1', interrupt_and_stick); [engine.send('A', {'n': n}) for n in itertools.count()]",
        "rows = engine.rows(); engine.on('s1', interrupt_and_stick); engine.send('A', {'n': 1}); list(rows)",
    ],
)
def test_ctrl_c_ends_any_wait(call, run):
    done = run(f"""
        try:
            with lisep.Engine("SELECT n FROM A") as engine:
                {call}
        except KeyboardInterrupt:
            print(len(lisep.run("SELECT n FROM A", [{{"n": 1}}])))
    """)
    assert (done.returncode, done.stdout) == (0, "1\n"), done.stderr


def test_an_engine_that_is_left_open_delivers_its_last_rows_at_exit(run):
    done = run("""
        engine = lisep.Engine("SELECT SUM(f(n)) AS n FROM A SESSION 1 h", functions={"f": abs})
        engine.on("s1", lambda row: print(row["n"]))
        for n in range(1000):
            engine.send("A", {"n": -n})
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "499500\n", "")


@pytest.mark.parametrize(
    ("function", "callback", "words"), [("abs", "stick", "undelivered"), ("stick", "len", "function")]
)
def test_code_that_never_returns_does_not_keep_the_process(function, callback, words, run):
    done = run(f"""
        lisep._courier._PATIENCE_AT_EXIT = 0.5
        stuck = threading.Event()
        def stick(_):
            stuck.set()
            threading.Event().wait()
        engine = lisep.Engine("SELECT f(n) FROM A", functions={{"f": {function}}})
        engine.on("s1", {callback})
        engine.send("A", {{"n": 1}})
        stuck.wait()
    """)
    assert done.returncode == 0 and words in done.stderr


def test_a_child_of_multiprocessing_delivers_its_last_rows_too(run):
    done = run("""
        import multiprocessing
        def work():
            global engine
            engine = lisep.Engine("SELECT SUM(n) AS n FROM A SESSION 1 h")
            engine.on("s1", lambda row: print(row["n"], flush=True))
            engine.send("A", {"n": 7})
        multiprocessing.get_context("fork").Process(target=work).start()
    """)
    assert (done.stdout, done.stderr) == ("7\n", "")


def test_daemon_threads_may_be_at_work_when_the_interpreter_ends(run):
    done = run("""
        busy = threading.Barrier(3)
        def events():
            yield from [{"n": 1}] * 5000
            busy.wait()
            yield from itertools.repeat({"n": 1})
        def send():
            engine = lisep.Engine("SELECT f(n) FROM A", functions={"f": abs})
            engine.on("s1", len)
            try:
                for event in events():
                    engine.send("A", event)
            except lisep.ClosedError:
                pass
        threading.Thread(target=send, daemon=True).start()
        def run():
            lisep.run("SELECT n FROM A FILTER f(n) > 1", events(), functions={"f": abs})
        threading.Thread(target=run, daemon=True).start()
        busy.wait()
    """)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_cannot_use_its_parents_engine_and_can_start_its_own(run, tmp_path):
    done = run(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with lisep.Engine("SELECT n FROM A", data={str(tmp_path)!r}) as engine:
            rows = engine.rows()
            if os.fork() == 0:
                for call in (lambda: engine.send("A", {{"n": 1}}), engine.flush, lambda: next(rows)):
                    try:
                        call()
                    except lisep.ClosedError as error:
                        print("forked" in str(error))
                print(lisep.run("SELECT n FROM A", [{{"n": 2}}])[0]["n"])
                with lisep.Engine("SELECT n FROM A") as own:
                    own.on("s1", lambda row: print(row["n"]))
                    own.send("A", {{"n": 3}})
                sys.exit(0)
            status = os.wait()[1]
            engine.send("A", {{"n": 4}})
            print(status, next(rows)["n"])
    """)
    assert (done.stdout.split(), done.stderr) == (["True"] * 3 + ["2", "3", "0", "4"], "")
