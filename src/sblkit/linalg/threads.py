"""Keep the BLAS on one thread while a long run of small products lasts.

Threads gain nothing on such products, and if another program wants a core, waiting for them makes
the run ten times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# A limit must be lifted by the thread that set it: some libraries keep one for each thread, and for
# the others threadpoolctl ignores every thread but the first. So runs that set one take turns.
_turn = threading.RLock()


@cache
def _blas_libraries() -> ThreadpoolController:
    """Find the loaded libraries, which takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the BLAS to one thread, and restore its setting afterwards."""
    libraries = _blas_libraries()
    if all(library.num_threads == 1 for library in libraries.lib_controllers):
        # The caller or another run has set the limit. That run may be waiting for this one.
        yield
        return
    with _turn, libraries.limit(limits=1):
        yield
