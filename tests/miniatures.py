"""A few generated items in the layout of each data set."""

import h5py
import numpy as np

import pcnets
from tests import surveys
from tests.data.test_mnist_and_shrec import by_synset, write_mnist, write_shrec
from tests.data.test_parts import part_folder
from tests.data.test_targets import box_folder
from tests.helpers import class_folders, random_clouds

COUNTS = {"train": 2, "test": 2}


def write(dataset, root):
    root.mkdir(parents=True)
    match dataset:
        case "mnist":
            write_mnist(root, np.random.default_rng(0).integers(0, 150, (4, 28, 28)), "")
        case "shrec16":
            write_shrec(root, by_synset)
        case "shrec16_perturbed":
            write_shrec(root, lambda split, _, name: f"{split}_perturbed/{name}")
        case "shapenet_part":
            part_folder(root, counts=COUNTS.items())
        case "scanobjectnn":
            for split in ("training", "test"):
                name = f"{split}_objectdataset_augmentedrot_scale75.h5"
                with h5py.File(root / name, "w") as file:
                    file["data"], file["label"] = random_clouds(4, 60, 3), [0, 1, 0, 1]
        case "scans":
            for seed in range(2):
                pcnets.write(root / f"{seed}.laz", surveys.survey(seed, side=20))
        case "targets":
            box_folder(root, 5)
        case _:
            class_folders(root, COUNTS, ("bed", "chair"))
    return root
