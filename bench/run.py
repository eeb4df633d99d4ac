"""Speed as a ratio to a peer, side by side in one process. Run it on a quiet machine.

python bench/run.py [NAME...], with names from BENCHMARKS. Where there is a GPU, those of ON_A_GPU run on it.
To time the CPU of such a machine, set CUDA_VISIBLE_DEVICES to nothing, as `make bench` does first.
"""

import sys

import acceptance
import commands
import explainers
import measures
import memory
import predictions
import separability
import tables
import training
from timing import HEADER, ON_GPU

BENCHMARKS = {
    "audit": commands.audit,
    "predict": predictions.run,
    "commands": commands.others,
    "study": commands.study,
    "train": commands.train,
    "deep_shap": explainers.deep_shap,
    "grad_cam": explainers.grad_cam,
    "path_gradients": explainers.path_gradients,
    "rollout": explainers.rollout,
    "probes": measures.probes,
    "quality": measures.quality,
    "arrays": measures.arrays,
    "separability": separability.run,
    "tables": tables.run,
    "acceptance": acceptance.run,
    "memory": memory.run,
    # Last, as they change the allocator.
    "full_training": training.whole,
    "training": training.above_a_trunk,
}
ON_A_GPU = ("audit", "deep_shap", "grad_cam", "path_gradients", "full_training")

if __name__ == "__main__":
    print(HEADER)
    for name in sys.argv[1:] or BENCHMARKS:
        if name in ON_A_GPU or not ON_GPU:
            BENCHMARKS[name]()
