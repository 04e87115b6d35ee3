"""The data sets that experiments name, and the `[data]` section that chooses one."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Literal

from pcnets.data import generated
from pcnets.data.download import Download
from pcnets.data.layouts import Layout, class_folders, hdf5, mnist, normal_resampled, shrec16
from pcnets.data.source import Axis, Source
from pcnets.settings import Count, Fraction, one_of, section

Normalization = Literal["ball", "cube", "none"]


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Where a data set comes from.

    Attributes:
        num_classes: In the whole set. Training takes its classes from the data that it is given.
        layouts: How its folder may look, by description.
        origin: What serves when no folder is given, or else where users can get the set.
        only: The classes to keep, for a set that is part of another.
    """

    num_classes: int
    layouts: Mapping[str, Layout]
    origin: Download | Source | str
    only: tuple[str, ...] = ()


_FOLDERS = {"<class>/{train,test}/<file>": class_folders.class_folders}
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
        10, {"{train,t10k}-{images-idx3,labels-idx1}-ubyte[.gz]": mnist.mnist}, _MNIST
    ),
    "shrec16": Dataset(
        55, {"{train,val,test}[_normal]/ beside CSV labels": shrec16.aligned}, _SHREC16
    ),
    "shrec16_perturbed": Dataset(
        55, {"{train,val,test}_perturbed/ beside CSV labels": shrec16.perturbed}, _SHREC16
    ),
}


@section
class DataSettings:
    """The `[data]` section."""

    name: Annotated[str, one_of(DATASETS)]
    dir: str | None = None
    num_points: Count = 1024
    normals: bool = False
    up_axis: Axis = "z"
    normalization: Normalization = "ball"
    validation: Fraction = 0.0
