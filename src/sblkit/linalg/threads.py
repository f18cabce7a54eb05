"""Keep the BLAS on one thread while a long run of small products lasts.

Threads gain nothing on such products, and if another program wants a core, waiting for them makes
the run ten times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit belongs to the process, so the first caller in sets it and the last one out lifts it.
_lock, _limit, _callers = threading.Lock(), ExitStack(), 0

# Finding the loaded libraries takes milliseconds.
_controller = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the BLAS to one thread, and restore its setting afterwards."""
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
