import numpy as np
import pytest
from PIL import Image

from tests.encoders import picture
from tfrecords_tools.encoders.views import Augmenter


@pytest.mark.parametrize("mirror", [True, False])
def test_views_are_cropped_relit_and_mirrored_but_keep_their_hues(mirror):
    halves = Image.new("RGB", (60, 60), (40, 40, 180))
    halves.paste((180, 40, 40), (0, 0, 30, 60))
    augment, photo = Augmenter((20, 30), 16, mirror), picture.saved(halves)
    views = augment(photo, "a.png").numpy()
    assert views.shape == (16, 20, 30, 3)
    red = views.argmax(-1) == 0
    assert (red[:, :, 0] != red[:, :, -1]).all() and (views.argmax(-1) != 1).all()
    assert set(red[:, 0, 0]) == ({True, False} if mirror else {True})
    assert len(set(red.sum((1, 2)))) > 2
    assert np.ptp(views[:, 10, 15, 1]) > 10
    np.testing.assert_array_equal(augment(photo, "a.png"), views)
    assert (augment(photo, "b.png").numpy() != views).any()
