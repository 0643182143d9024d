import pytest

import vrcda_tf
from tests import tiny
from tests.training.runs import recaptioned
from tfrecords_tools.io.errors import UserError
from vrcda_tf.training.plan import plan


@pytest.fixture(scope="module")
def folders(tiny_data, tmp_path_factory):
    """The same photos, with the scenes' captions and with a Chinese one."""
    chinese = recaptioned(tiny_data, tmp_path_factory.mktemp("zh"), lambda image: (["一些形状"], image.split))
    return [tiny_data.path, chinese.path]


def test_a_model_writes_the_style_that_is_asked_for_in_a_run_and_in_its_export(
    vrcda, folders, tiny_data, tmp_path
):
    flags = "--model=updown", "--styles=en,zh", "--xe_epochs=8", "--scst_epochs=0"
    vrcda("train", f"--data_dir={','.join(folders)}", f"--run_dir={tmp_path / 'run'}", *tiny.FLAGS, *flags)
    photos = [f"{tiny_data.images_dir}/{image.name}" for image in tiny_data.images("test")]
    assert all(map(tiny.shapes_in, vrcda_tf.load(tmp_path / "run").caption(photos)))
    export = vrcda_tf.export(tmp_path / "run", tmp_path / "export")
    for model in (tmp_path / "run", export):
        assert set(vrcda_tf.load(model, style="zh").caption(photos)) == {"一些形状"}


def test_each_trained_folder_is_a_style_under_its_own_name(folders, tmp_path):
    assert len(plan(folders, str(tmp_path), {}).config.style_names) == 2
    assert plan(folders, str(tmp_path), {}, weights=[1, 0]).config.styles == ()
    with pytest.raises(UserError, match="a name for each of the 2"):
        plan(folders, str(tmp_path), {"styles": ("en",)})
