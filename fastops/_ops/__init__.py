"""What each op means, a package for each family. Importing a module registers its ops."""

import sys

from fastops._ops import results

# Pickles of these ops' results, made by version 0.1.0, look for their types under these names.
sys.modules.update({f"{__name__}.{name}": results for name in ("qr", "solvers", "spectral")})
