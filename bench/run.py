"""Speed as a ratio to a peer, side by side in one process. Run it on a quiet machine.

python bench/run.py [NAME...], with names from BENCHMARKS
"""

import sys

import commands
import explainers
import memory
import separability
import tables
import training
from timing import HEADER

BENCHMARKS = {
    "audit": commands.audit,
    "predict": commands.predict,
    "commands": commands.others,
    "deep_shap": explainers.deep_shap,
    "grad_cam": explainers.grad_cam,
    "path_gradients": explainers.path_gradients,
    "separability": separability.run,
    "tables": tables.run,
    "memory": memory.run,
    "training": training.run,  # last, as it changes the allocator
}

if __name__ == "__main__":
    print(HEADER)
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
