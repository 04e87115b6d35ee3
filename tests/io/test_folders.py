import pytest

from pcnets.io.folders import files_under

FILES = ["root/a/1.xyz", "root/b/2.xyz", "far/c/3.xyz", "far/d/4.xyz"]


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ({"root/a/up": "root", "root/b/top": "."}, "a/1.xyz b/2.xyz"),
        ({"root/a/to_b": "root/b", "root/b/to_a": "root/a"}, "a/1.xyz b/2.xyz"),
        ({"root/p": "root/q", "root/q": "root/p"}, "a/1.xyz b/2.xyz"),
        (
            {"root/c": "far/c", "far/c/d": "far/d", "far/d/c": "far/c"},
            "a/1.xyz b/2.xyz c/3.xyz c/d/4.xyz",
        ),
        ({"root/c": "far/c", "far/c/back": "root"}, "a/1.xyz b/2.xyz c/3.xyz"),
        ({"root/val": "root/b"}, "a/1.xyz b/2.xyz val/2.xyz"),
    ],
)
def test_a_cycle_of_links_repeats_no_file_and_other_links_are_followed(tmp_path, links, expected):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for name, target in links.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    root = tmp_path / "root"
    assert [path.relative_to(root).as_posix() for path in files_under(root)] == expected.split()
