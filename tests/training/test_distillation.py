import numpy as np
import pytest

import pcnets
from pcnets.data import Batch
from pcnets.training.distillation import misalignment
from tests.helpers import STAND_IN, TINY, Pooled, random_clouds, two_kinds

SMALL = TINY | {"model.name": "small"}


def gap(student, teacher, real=8):
    mask = np.arange(8)[:, None] < real
    batch = Batch(np.zeros((8, 1, 3)), mask, np.zeros(8), taught=teacher)
    return float(misalignment({"head": {"__call__": ((student, None),)}}, batch))


def test_descriptors_that_find_the_same_shapes_alike_are_aligned_whatever_their_width():
    student = random_clouds(8, 5)
    wider = np.linalg.qr(random_clouds(9, 5, seed=1))[0].T
    assert gap(student, 3 * student @ wider) == pytest.approx(0, abs=1e-5)
    assert gap(student, student[::-1]) > 0.1


def test_padding_does_not_count():
    student = random_clouds(8, 5)
    teacher = np.concatenate([student[:5], random_clouds(3, 5, seed=1)])
    assert gap(student, teacher, real=5) == pytest.approx(0, abs=1e-5)
    assert gap(student, teacher) > 0.05


@pytest.mark.release
def test_a_student_comes_to_agree_with_its_teacher_and_inherits_what_that_has_seen(tmp_path):
    clouds, labels = two_kinds()
    teacher = pcnets.train(
        "custom_classification", data=(clouds, labels), workdir=tmp_path / "a", settings=SMALL
    )
    # Labels that tell nothing leave the teacher as the only one to learn the two kinds from.
    data = clouds[:40], np.arange(40) // 20

    def student(weight):
        settings = SMALL | {"train.teacher": str(teacher.workdir), "train.teacher_weight": weight}
        workdir = tmp_path / str(weight)
        return pcnets.train("custom_classification", data=data, workdir=workdir, settings=settings)

    heeding, heedless = student(20), student(1e-6)
    assert heeding.history[-1]["train_teacher"] < 0.7 * heedless.history[-1]["train_teacher"]
    assert set(pcnets.load(teacher).trained_on) <= set(pcnets.load(heeding).trained_on)


@pytest.mark.parametrize(
    ("teacher", "message"), [("modelnet40_lite", "Classifier"), ("airborne", "whole shapes")]
)
def test_a_teacher_or_a_student_of_another_kind_is_refused(tmp_path, teacher, message):
    with pytest.raises(pcnets.UsageError, match=message):
        pcnets.train(
            "custom_classification",
            model=Pooled(),
            data=two_kinds(),
            workdir=tmp_path,
            settings=STAND_IN | {"train.teacher": teacher},
        )
