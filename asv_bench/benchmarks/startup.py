"""Import and first-call times, each in a new process."""

import tempfile

IMPORT = "import numpy as np, fastops as fo; x = np.ones(100, np.float32)"


class Startup:
    repeat = 3
    rounds = 1
    number = 1
    timeout = 300

    def setup(self):
        import numpy as np

        import fastops as fo

        fo.exp(np.ones(100, np.float32))  # fills the usual cache
        self.scratch = tempfile.TemporaryDirectory()
        empty = f"tempfile.mkdtemp(dir={self.scratch.name!r})"
        self.cold = f"import os, tempfile; os.environ['FASTOPS_CACHE_DIR'] = {empty}; {IMPORT}"

    def teardown(self):
        self.scratch.cleanup()

    def timeraw_import(self):
        return "import fastops"

    def timeraw_import_and_cached_first_call(self):
        return f"{IMPORT}; fo.exp(x)"

    def timeraw_first_call_from_a_cold_cache(self):
        return "fo.exp(x)", self.cold

    def timeraw_compile_another_op(self):
        return "fo.gelu(x)", f"{self.cold}; fo.exp(x)"
