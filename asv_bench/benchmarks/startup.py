"""From the start of a process to its first answer, with an empty and with a warm kernel cache."""

import subprocess
import sys
import tempfile

PROGRAMS = {
    "import": "",
    "add": "fo.add(np.ones(3), 1)",
    "exp": "fo.exp(np.ones(1 << 20, np.float32))",
    "readme": """
bell = fo.fuse(lambda x: np.exp(-0.5 * x * x).sum(0))
x = np.random.default_rng(0).standard_normal((1000, 1000), dtype=np.float32)
bell(x), fo.softmax(fo.gelu(x), dim=1)
""",
    "ten ops": """
x, w = np.ones((64, 256), np.float32), np.ones((256, 256), np.float32)
h = fo.softmax(fo.layer_norm(fo.gelu(fo.linear(x, w, w[0])), (256,), w[0], w[1]), -1)
fo.sum(h), fo.argmax(fo.add(h, x), -1)
images, filters = np.ones((2, 8, 32, 32), np.float32), np.ones((16, 8, 3, 3), np.float32)
fo.max_pool2d(fo.relu(fo.conv2d(images, filters, padding=1)), 2)
""",
}


class Startup:
    params = (list(PROGRAMS), ["empty", "warm"])
    param_names = ["program", "cache"]
    repeat = 3
    rounds = 1
    number = 1
    timeout = 300

    def setup(self, program, cache):
        self.scratch = tempfile.TemporaryDirectory()
        self.source = f"import numpy as np, fastops as fo\n{PROGRAMS[program]}"
        if cache == "warm":
            subprocess.run([sys.executable, "-c", self.source], check=True)
        else:
            empty = f"tempfile.mkdtemp(dir={self.scratch.name!r})"
            self.source = (
                f"import os, tempfile; os.environ['FASTOPS_CACHE_DIR'] = {empty}\n{self.source}"
            )

    def teardown(self, *_):
        self.scratch.cleanup()

    def timeraw_first_answer(self, *_):
        return self.source
