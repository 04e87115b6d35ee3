"""The data sets that experiments name, and the `[data]` section that chooses one."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated

from pcnets.data import generated
from pcnets.data.download import Archive
from pcnets.data.layouts import Layout, class_folders, hdf5, normal_resampled
from pcnets.data.source import Axis, Source
from pcnets.settings import Count, Fraction, one_of, section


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
    origin: Archive | Source | str
    only: tuple[str, ...] = ()


_FOLDERS = {"<class>/{train,test}/<file>": class_folders.class_folders}
_MODELNET = {
    **_FOLDERS,
    "modelnet40_ply_hdf5_2048": hdf5.modelnet_hdf5,
    "modelnet40_normal_resampled": normal_resampled.normal_resampled,
}
_MODELNET_HDF5 = Archive(
    "modelnet40_ply_hdf5_2048.zip",
    {
        "https://huggingface.co/datasets/Msun/modelnet40/resolve/main/modelnet40_ply_hdf5_2048.zip": "md5:5ae9e37d1527ff1500e41a7e9e2d50e4",  # noqa: E501
        "https://shapenet.cs.stanford.edu/media/modelnet40_ply_hdf5_2048.zip": "md5:c9ab8e6dfb16f67afdab25e155c79e59",  # noqa: E501
    },
)
_MODELNET10_CLASSES = (
    "bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table",
    "toilet",
)  # fmt: skip

DATASETS = {
    "shapes": Dataset(len(generated.KINDS), _FOLDERS, generated.source()),
    "modelnet40": Dataset(40, _MODELNET, _MODELNET_HDF5),
    "modelnet10": Dataset(10, _MODELNET, _MODELNET_HDF5, only=_MODELNET10_CLASSES),
    "scanobjectnn": Dataset(
        15,
        {"main_split/{training,test}_objectdataset_augmentedrot_scale75.h5": hdf5.scanobjectnn},
        "Accept its terms at https://hkust-vgd.github.io/scanobjectnn/ to get h5_files.zip",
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
    validation: Fraction = 0.0
