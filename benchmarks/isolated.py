"""Run a measurement in a forked process: its caches are cold, its memory is its own, and it can be cut short."""

import contextlib
import ctypes
import gc
import multiprocessing
import resource
import signal
from collections.abc import Callable, Iterator

from hermes_xml.cli.json_types import Json


def isolated(measurement: Callable[[], Iterator[Json]], seconds: int) -> Json:
    """Merge what `measurement` yields. If it does not finish, `stopped` says why."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)  # A limit on CPU time would coarsen the CPU clock to whole ticks.
        try:
            for figures in measurement():
                sender.send(figures)
        except Exception as error:
            sender.send({"stopped": f"{type(error).__name__}: {error}"})

    gc.freeze()  # A collection in the child would copy every page.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # Free pages that were still resident would hide the child's growth.
    process = context.Process(target=child)
    process.start()
    sender.close()
    result: Json = {}
    with contextlib.suppress(EOFError), receiver:
        while True:
            result |= receiver.recv()
    process.join()
    if process.exitcode:
        out_of_time = -process.exitcode == signal.SIGALRM
        result["stopped"] = f"over {seconds} s" if out_of_time else f"crashed ({process.exitcode})"
    return result


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
