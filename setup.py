"""What pyproject.toml cannot say: the packages, the compiled kernels, and links for editors."""

import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

FOLDERS = {
    "pixelmill": "app",
    "pixelmill.dataset": "dataset",
    "pixelmill.serialization": "serialization",
    "pixelmill.transforms": "transforms",
}


# The `__init__.py` among the links. Editors read the first branch. Python runs the second, which
# puts the real package in its place, so that no code is ever imported through a link.
HAND_OVER = """\
import typing as _typing

if _typing.TYPE_CHECKING:
    from ._init import *
    from ._init import __version__ as __version__
else:
    import importlib.util as _util
    import sys as _sys

    _spec = _util.spec_from_file_location(__name__, {init!r})
    _sys.modules[__name__] = _util.module_from_spec(_spec)
    _spec.loader.exec_module(_sys.modules[__name__])
"""


def lay_out_for_editors(site_packages):
    """Put links to the folders on the path, laid out as in a wheel.

    Editors only read files, so they cannot follow the import hook by which setuptools maps the
    folders to packages.
    """
    package = Path("build/editable/pixelmill").resolve()
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    app = Path(FOLDERS["pixelmill"]).resolve()
    links = {file.name: file for file in [*app.glob("*.py"), app / "py.typed"]}
    links["_init.py"] = init = links.pop("__init__.py")
    links |= {name.partition(".")[2]: folder for name, folder in FOLDERS.items() if "." in name}
    for name, target in links.items():
        (package / name).symlink_to(Path(target).resolve())
    (package / "__init__.py").write_text(HAND_OVER.format(init=str(init)), "utf-8")
    Path(site_packages, "pixelmill-editors.pth").write_text(f"{package.parent}\n", "utf-8")


class BuildWithKernels(build_py):
    """Gives a wheel the kernels for each CPU level, and a checkout those for this CPU."""

    def run(self):
        """Copy the sources, and compile."""
        command = [sys.executable, "-P", "transforms/kernels/toolchain/build.py"]
        if self.editable_mode:
            lay_out_for_editors(self.get_finalized_command("install").install_lib)
        else:
            package = Path(self.build_lib, "pixelmill")
            shutil.rmtree(package, ignore_errors=True)  # what an earlier build has left
            command += ["--level", "all", "--into", package / "transforms/kernels/compiled"]
        super().run()
        subprocess.run(command, check=True)


class PlatformDistribution(Distribution):
    """A distribution that holds machine code."""

    def has_ext_modules(self):
        """Say so."""
        return True


class AnyPythonWheel(bdist_wheel):
    """The kernels use only Python's stable ABI, so one wheel serves every version."""

    def get_tag(self):
        """Return the wheel's Python, ABI and platform."""
        return "py3", "none", super().get_tag()[2]


setup(
    package_dir=FOLDERS,
    packages=[
        package
        for top, folder in FOLDERS.items()
        for package in (top, *(f"{top}.{name}" for name in find_packages(folder)))
    ],
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithKernels, "bdist_wheel": AnyPythonWheel},
)
