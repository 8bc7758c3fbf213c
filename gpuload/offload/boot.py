"""The script that a decoding process runs. It never imports the user's program, or torch."""

import importlib.machinery
import importlib.util
import os
import sys

if __name__ == "__main__":
    # This makes the package without running its __init__, which would import torch.
    spec = importlib.machinery.ModuleSpec("gpuload", None)
    spec.submodule_search_locations = [os.path.dirname(os.path.dirname(__file__))]
    sys.modules["gpuload"] = importlib.util.module_from_spec(spec)

    from gpuload.offload.serving import serve

    serve(*map(int, sys.argv[1:]))
