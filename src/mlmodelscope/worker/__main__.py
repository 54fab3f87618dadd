"""Run by path: `python __main__.py SETUP_JSON`, which holds `packages` (folders) and `lanes` (sockets)."""

import importlib
import importlib.util
import json
import site
import sys
from pathlib import Path

setup = json.loads(sys.argv[1])
for packages in setup["packages"]:
    sys.path.insert(0, packages)
    site.addsitedir(packages)

# This folder becomes a package under a private name, so that its modules shadow none of a hook's imports.
folder = Path(__file__).parent
sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
spec = importlib.util.spec_from_file_location("_mlmodelscope_worker", str(folder / "__init__.py"))
assert spec is not None
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module(spec.name + ".lanes").serve_lanes(setup["lanes"])
