"""What AWS's container offers, made from this machine's own files: no registry is needed."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from decision_lab.local.engine import recent_engine

CONTAINERFILE = """\
FROM scratch
COPY rootfs /
ENV PATH=/opt/llama.cpp/bin:/usr/local/bin:/bin LD_LIBRARY_PATH=/opt/llama.cpp/bin:/opt/libraries
ENTRYPOINT ["/the-entry-point-of-the-base"]
CMD ["--the-arguments-of-the-base"]
"""
UNUSED = shutil.ignore_patterns(
    "site-packages", "dist-packages", "test", "config-*", "idlelib", "tkinter", "_tkinter*", "*.pyc"
)


def lay_out(context):
    """Python with pip and no other package, a shell, and llama-server."""
    root = context / "rootfs"
    python = Path(sys.executable).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    for folder in ("bin", "etc", "tmp", "root", "usr/local/bin", "opt/libraries"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copytree(library, inside(root, library), ignore=UNUSED)
    # The wheel that ensurepip installs runs as it is, once unpacked beside the standard library.
    bundled = sysconfig.get_config_var("WHEEL_PKG_DIR") or library / "ensurepip/_bundled"
    shutil.unpack_archive(max(Path(bundled).glob("pip-*.whl")), inside(root, library), "zip")
    copy(python, inside(root, python))
    (root / "usr/local/bin/python3").unlink(missing_ok=True)
    (root / "usr/local/bin/python3").symlink_to(python)
    copy("/bin/sh", root / "bin/sh")
    engine = recent_engine().parent
    shutil.copytree(engine, root / "opt/llama.cpp/bin", symlinks=True)

    programs = [python, "/bin/sh", *engine.glob("*.so"), *library.glob("lib-dynload/*.so")]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for name, path in set(re.findall(r"^\t(\S+) => (/\S+)", listing, re.MULTILINE)):
        if not (engine / name).exists():
            copy(path, root / "opt/libraries" / Path(name).name)
    # Wheels may use any part of glibc.
    libc = Path(re.search(r"libc\.so\.6 => (\S+)", listing)[1])
    for part in ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"):
        copy(libc.with_name(part), root / "opt/libraries" / part)
    for loader in set(re.findall(r"^\t(/\S+)", listing, re.MULTILINE)):
        copy(loader, inside(root, Path(loader)))
    (context / "Containerfile").write_text(CONTAINERFILE)


def inside(root, path):
    return root / path.relative_to("/")


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
