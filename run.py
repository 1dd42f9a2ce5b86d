"""Set up `.venv` and run StainShift. It needs only Python 3.11 or newer.

python3 run.py demo     see heatmaps under four stains on a sample slide
python3 run.py test     run the tests; further arguments go to pytest
python3 run.py check    run ruff, mypy and the import contracts
python3 run.py ...      any other `stainshift` command
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
PACKAGES = (
    "xvfb xauth libgl1-mesa-dri libgl1 libegl1 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 "
    "libxcb-keysyms1 libxcb-shape0 libxcb-xinerama0 libxcb-image0 libxcb-render-util0 "
    "libdbus-1-3 libfontconfig1 libglib2.0-0 fonts-dejavu-core"
)


def installed_packages():
    fields = "${db:Status-Status} ${Package} ${Provides}\n"
    listing = subprocess.run(["dpkg-query", "-W", "-f", fields], capture_output=True, text=True)
    lines = [line for line in listing.stdout.splitlines() if line.startswith("installed ")]
    return set(" ".join(lines).replace(",", " ").split())


def install_system_packages():
    """On Debian and Ubuntu: Qt's libraries, Xvfb, and Python's own venv module."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-query")):
        return
    wanted = PACKAGES.split()
    if subprocess.run([sys.executable, "-c", "import ensurepip"], capture_output=True).returncode:
        wanted.append(f"python3.{sys.version_info.minor}-venv")
    if not (missing := sorted(set(wanted) - installed_packages())):
        return
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if not sudo or (
        shutil.which("sudo") and not subprocess.run([*sudo, "true"], capture_output=True).returncode
    ):
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.call([*apt, "update"])
        if not subprocess.call([*apt, "install", "-y", "--no-install-recommends", *missing]):
            return
    line = f"sudo apt-get update && sudo apt-get install -y {' '.join(missing)}"
    print(f"Some system packages are missing. To install them, run:\n  {line}", file=sys.stderr)


def install(extras):
    """Again whenever a file changes that the installation holds a copy of."""
    copied = [
        ROOT / "pyproject.toml",
        ROOT / "napari.yaml",
        *sorted(ROOT.glob("sample_data/**/*.*")),
    ]
    state = hashlib.sha256(bytes(ROOT) + b"".join(path.read_bytes() for path in copied)).hexdigest()
    stamps = [VENV / f"installed-{extra}" for extra in extras]
    if all(stamp.exists() and stamp.read_text() == state for stamp in stamps):
        return
    print("Installing into .venv. The first time, this takes a few minutes.", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    project = f"{ROOT}[{','.join(extras)}]"
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", project], check=True)
    for stamp in stamps:
        stamp.write_text(state)


def main(task, *arguments):
    install_system_packages()
    if task not in ("test", "check"):
        install(["qt"])
        return subprocess.call([PYTHON, "-m", "stainshift", task, *arguments])
    install(["qt", "czi", "staintools", "transformers", "dev"])
    if task == "test":
        xvfb = shutil.which("xvfb-run")
        screen = [xvfb, "--auto-servernum", "--server-args=-screen 0 1920x1200x24"] if xvfb else []
        arguments = arguments or ("--numprocesses=2", "--dist=loadgroup")
        return subprocess.call([*screen, PYTHON, "-m", "pytest", *arguments], cwd=ROOT)
    checks = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]
    return any([subprocess.call([PROGRAMS / tool, *rest], cwd=ROOT) for tool, *rest in checks])  # noqa: C419


if __name__ == "__main__":
    if sys.version_info < (3, 11) or len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        sys.exit(main(*sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the lines above say why.")
