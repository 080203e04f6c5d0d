"""In a checkout, a kernel is compiled when it has changed, and only then."""

import os
import signal

import pytest
from workshop import Workshop

from pixelmill.transforms.kernels.toolchain import cache, sources
from pixelmill.transforms.kernels.toolchain.levels import chosen_level

ANSWER = """
from pixelmill.transforms.kernels import numbers

@kernel()
def answer():
    return numbers.ANSWER
"""
ASK = "print(kernels.toy.answer())"
NOTICE = f"pixelmill: compiling kernels (toy) for {chosen_level()}\n"


@pytest.fixture
def workshop(tmp_path):
    workshop = Workshop(tmp_path)
    workshop.write("toy.py", ANSWER)
    workshop.write("numbers.py", "ANSWER = 41", imports="")
    return workshop


@pytest.mark.slow
def test_an_edit_to_what_a_kernel_imports_compiles_it_again(workshop):
    assert workshop.run(ASK) == ("41\n", NOTICE)
    workshop.write("unrelated.py", "")
    tools = "import sys; print({'numba', 'llvmlite', kernels.toy.__name__} & set(sys.modules))"
    assert workshop.run(f"{ASK}; {tools}") == ("41\nset()\n", "")
    workshop.write("numbers.py", "ANSWER = 42", imports="")
    assert workshop.run(ASK) == ("42\n", NOTICE)


def test_processes_threads_and_forks_that_start_together_compile_once(workshop):
    code = """
import os, threading
def ask():
    os.write(1, b"%d " % kernels.toy.answer())
threads = [threading.Thread(target=ask) for _ in range(2)]
for thread in threads:
    thread.start()
if not os.fork():
    ask()
    os._exit(0)
os.wait()
"""
    processes = [workshop.begin(code, PYTHONWARNINGS="ignore") for _ in range(2)]
    outputs, notices = zip(
        *(process.communicate(timeout=300) for process in processes), strict=True
    )
    assert outputs == ("41 41 41 ",) * 2
    assert "".join(notices) == NOTICE


def test_ctrl_c_ends_the_compiler_and_does_no_harm(workshop):
    hold = workshop.root / "hold"
    hold.touch()
    wait = f"import os, time\nwhile os.path.exists({str(hold)!r}): time.sleep(0.1)\n"
    workshop.write("toy.py", wait + ANSWER)
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = workshop.begin(f"{handler}; {ASK}")
    assert process.stderr.readline() == NOTICE
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    hold.unlink()
    # A compiler that had lived on would do the work, and this one would have nothing to say.
    assert workshop.run(ASK) == ("41\n", NOTICE)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return nothing", "name 'nothing' is not defined"),
        ("return (1, 2)", "it may return only a number"),
        ("return _absent()", "need absent, which libc and libm do not have"),
        ("return _STRIDED[at]", "a global array that is strided"),
    ],
)
@pytest.mark.slow
def test_a_kernel_that_cannot_stand_alone_is_refused(workshop, body, reason):
    names = "_absent = types.ExternalFunction('absent', INT())\n_STRIDED = np.arange(8)[::2]\n"
    workshop.write("toy.py", f"{names}@kernel(INT)\ndef answer(at):\n    {body}")
    report = workshop.run(ASK)[1]
    assert "ImportError: kernels.toy could not be compiled" in report
    assert reason in report
    assert not list(workshop.cache.glob("*.so"))


def test_numbas_settings_cannot_switch_off_the_checks_of_bounds(workshop):
    workshop.write("toy.py", "@kernel(reads('u1', 1), boundscheck=True)\ndef last(a): return a[2]")
    code = "import numpy; kernels.toy.last(numpy.zeros(8, 'u1')[:2])"
    assert "IndexError" in workshop.run(code, NUMBA_BOUNDSCHECK="0")[1]


def test_the_error_for_missing_tools_says_what_to_install(workshop):
    (workshop.root / "sitecustomize.py").write_text("import sys; sys.modules['ziglang'] = None")
    assert "pip install -e '.[build]'" in workshop.run(ASK, PYTHONPATH=str(workshop.root))[1]


def test_every_form_of_import_counts_among_the_sources(workshop, monkeypatch):
    package = "pixelmill.transforms.kernels"
    texts = {
        "unit/__init__.py": f"from {package}.unit.a import (\n    one,\n)\nimport {package}.b",
        "unit/a.py": f"from . import c\ndef later():\n    from {package} import d, e as other",
        "unit/c.py": "from ..f import name",
    }
    for name in ("b.py", "d.py", "e.py", "f.py"):
        texts[name] = ""
    for name, text in {**texts, "unit/unused.py": ""}.items():
        workshop.write(name, text, imports="")
    monkeypatch.setattr(sources, "KERNELS", workshop.kernels)
    assert set(sources.files("unit")) == {workshop.kernels / name for name in texts}


def test_the_versions_that_were_used_longest_ago_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("PIXELMILL_KERNEL_CACHE", str(tmp_path))
    for age in range(15):
        for path in (cache.entry("toy", f"v{age}", "llvm"), cache.entry("other", f"v{age}", "so")):
            path.touch()
            os.utime(path, (100 - age,) * 2)
    assert cache.has(cache.entry("toy", "v14", "llvm"))
    cache.prune("toy")
    kept = {path.name.split(".")[1] for path in tmp_path.glob("toy.*")}
    assert kept == {f"v{age}" for age in (*range(11), 14)}
    assert len(list(tmp_path.glob("other.*"))) == 15
