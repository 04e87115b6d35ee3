"""The data sets that experiments name."""

import dataclasses
from collections.abc import Mapping

from pcnets.data.sources import generated
from pcnets.data.sources.download import Download
from pcnets.data.sources.layouts import (
    Layout,
    folders,
    hdf5,
    mnist,
    normal_resampled,
    scan_files,
    shapenet_part,
    shrec16,
    targets,
)
from pcnets.data.sources.source import Labels, Source


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Where a data set comes from.

    Attributes:
        num_classes: The classes of the whole published set, or None for a user's own data.
        layouts: How its folder may look, by description.
        default: What serves when no folder is given, or else where users can get the set.
        only: The classes to keep, for a set that is part of another.
        labels: What its items are labelled with.
        num_categories: How many categories of shape have parts.
        axes: How many coordinates a point has.
    """

    num_classes: int | None
    layouts: Mapping[str, Layout]
    default: Download | Source | str
    only: tuple[str, ...] = ()
    labels: Labels = "classes"
    num_categories: int = 0
    axes: int = 3


_FOLDERS = {"<class>/{train,test}/<file>": folders.class_then_split}
_MODELNET = {
    **_FOLDERS,
    "modelnet40_ply_hdf5_2048": hdf5.modelnet_hdf5,
    "modelnet40_normal_resampled": normal_resampled.normal_resampled,
}
_MODELNET40_OFF = Download(
    ("https://modelnet.cs.princeton.edu/",),
    {"ModelNet40.zip": "sha256:42dc3e656932e387f554e25a4eb2cc0e1a1bd3ab54606e2a9eae444c60e536ac"},
)
_MODELNET10_OFF = Download(
    ("https://3dvision.princeton.edu/projects/2014/3DShapeNets/",),
    {"ModelNet10.zip": "sha256:9d8679435fc07d1d26f13009878db164a7aa8ea5e7ea3c8880e42794b7307d51"},
)
_MNIST = Download(
    (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    {
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    },
)
_SHREC16 = "Ask for ShapeNetCore55 at https://shapenet.cs.stanford.edu/shrec16/"
_PARTS = {"train_test_split/ beside a folder for each synset": shapenet_part.shapenet_part}
_PARTS_ADVICE = "Get shapenetcore_partanno_segmentation_benchmark_v0, or its _normal edition."
_MODELNET10_CLASSES = (
    "bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table",
    "toilet",
)  # fmt: skip

DATASETS = {
    "shapes": Dataset(len(generated.KINDS), _FOLDERS, generated.source()),
    "modelnet40": Dataset(40, _MODELNET, _MODELNET40_OFF),
    "modelnet10": Dataset(10, _MODELNET, _MODELNET10_OFF, only=_MODELNET10_CLASSES),
    "scanobjectnn": Dataset(
        15,
        {"main_split/{training,test}_objectdataset_augmentedrot_scale75.h5": hdf5.scanobjectnn},
        "Accept its terms at https://hkust-vgd.github.io/scanobjectnn/ to get h5_files.zip",
    ),
    "mnist": Dataset(
        10, {"{train,t10k}-{images-idx3,labels-idx1}-ubyte[.gz]": mnist.mnist}, _MNIST, axes=2
    ),
    "shrec16": Dataset(
        55, {"{train,val,test}[_normal]/ beside CSV labels": shrec16.aligned}, _SHREC16
    ),
    "shrec16_perturbed": Dataset(
        55, {"{train,val,test}_perturbed/ beside CSV labels": shrec16.perturbed}, _SHREC16
    ),
    "shapenet_part": Dataset(50, _PARTS, _PARTS_ADVICE, labels="parts", num_categories=16),
    "shapenet_part_categories": Dataset(16, _PARTS, _PARTS_ADVICE),
    "custom": Dataset(
        None,
        {
            "{train,test}/<class>/<file>": folders.split_then_class,
            **_FOLDERS,
            "<class>/<file>": folders.classes_alone,
        },
        "Give it a folder that holds a folder of shapes for each class.",
    ),
    "targets": Dataset(
        None,
        {"targets.csv beside {train,test}/<file>, or beside just <file>": targets.with_targets},
        "Give it a folder of shapes with a targets.csv: a file and its targets in each row.",
        labels="targets",
    ),
    "scans": Dataset(
        None,
        {"{train,test}/<file>, or just <file>": scan_files.scans},
        "Give it a folder of point files with labels.",
        labels="points",
    ),
}

# The data set that reads a user's own folder, for each kind of label.
OWN_FOLDERS = {
    "classes": "custom",
    "targets": "targets",
    "parts": "shapenet_part",
    "points": "scans",
}
