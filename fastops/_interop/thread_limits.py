"""Our thread count, for threadpoolctl to show and to limit."""

import threadpoolctl

from fastops._runtime import cpus, threads


class Controller(threadpoolctl.LibController):
    """It has no `threading_layer`, by which `blas_hold` picks the libraries that it limits."""

    user_api = internal_api = "fastops"
    # threadpoolctl looks for shared libraries. We have none, so the one that links our kernels
    # stands in.
    filename_prefixes = ("libllvmlite", "llvmlite")
    package_version = ""

    def get_num_threads(self) -> int:
        return threads.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # As in OpenBLAS, a limit below one is no error.
        count = num_threads if num_threads > 0 else cpus.default_thread_count()
        # The end of any limit restores every library, and setting ours waits for a running compile.
        if count != threads.get_num_threads():
            threads.set_num_threads(count)

    def get_version(self) -> str:
        return self.package_version


def register(version: str) -> None:
    Controller.package_version = version
    threadpoolctl.register(Controller)
