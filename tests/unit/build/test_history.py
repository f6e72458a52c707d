import os
import time
from types import SimpleNamespace

import pytest

from k2box.build import history
from k2box.build.layers import Text, by_name
from k2box.build.plan import Recipe
from k2box.fetch import path_of
from k2box.lock.model import LockedFile

LOW, HIGH, OTHER = (LockedFile("pypi", name, "1", f"{name}.whl", name * 64) for name in "abc")


def recipe(*top):
    return Recipe("image", "", Text(b""), {"low": by_name([LOW]), "top": by_name(top)})


@pytest.fixture
def engine(project):
    """It has built LOW and HIGH. All three files were in the cache by then."""
    images = {"id": "id"}
    engine = SimpleNamespace(name="podman", images=images, image_id=images.get)
    for file in (LOW, HIGH, OTHER):
        path_of(file).parent.mkdir(parents=True)
        path_of(file).write_text("sound")
    time.sleep(0.05)  # file times move in ticks
    history.remember(engine, recipe(HIGH), "id")
    return engine


def test_only_the_inputs_of_new_layers_are_checked(engine):
    assert history.inputs_to_check(engine, recipe(OTHER)) == [OTHER]


def test_a_file_that_a_new_layer_shares_is_checked(engine):
    assert LOW in history.inputs_to_check(engine, recipe(LOW))


def test_all_are_checked_once_the_engine_has_lost_the_image(engine):
    engine.images.clear()
    assert history.inputs_to_check(engine, recipe(OTHER)) == [LOW, OTHER]


def test_a_changed_file_is_checked_even_with_its_old_size_and_date(engine):
    before = path_of(LOW).stat()
    path_of(LOW).write_text("wrong")
    os.utime(path_of(LOW), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert history.inputs_to_check(engine, recipe(OTHER)) == [LOW, OTHER]


def test_a_deleted_file_is_fetched_again(engine):
    path_of(LOW).unlink()
    assert history.inputs_to_check(engine, recipe(OTHER)) == [LOW, OTHER]
