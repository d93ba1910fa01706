"""The first cell of every notebook. Its function is copied there, so it imports what it needs itself."""


def set_up(source: str, *extras: str) -> None:
    import importlib.metadata
    import os
    import pathlib
    import subprocess
    import sys

    if not any(importlib.metadata.distributions(name="loaderbench")):
        wheels = sorted(map(str, pathlib.Path().glob("loaderbench-*-any.whl")), key=os.path.getmtime)
        source = os.environ.get("LOADERBENCH_SOURCE") or source.strip() or "".join(wheels[-1:])
        if os.path.exists(source):
            source = pathlib.Path(source).resolve().as_uri()
        elif "://" not in source:  # pip would look a bare name up on PyPI, where this project is not
            raise ValueError(f"install_from is {source!r}. Give loaderbench's git URL, or upload its wheel.")
        elif not source.startswith("git+") and not source.endswith(".whl"):
            source = f"git+{source}"
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", source]
        if (pip := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise RuntimeError(f"loaderbench was not installed. Check install_from. pip said:\n{pip.stderr}")
        importlib.invalidate_caches()

    from loaderbench.publishing.installing import install_missing

    install_missing(*extras)
