"""Whether a process is still there."""

import os


def process_exists(pid: int) -> bool:
    if os.name != "posix":  # where signal 0 is Ctrl-C
        import psutil

        return bool(psutil.pid_exists(pid))
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
