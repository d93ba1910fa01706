import pytest
from PIL import Image

from loaderbench.data.jpeg.conformance import simplejpeg_matches_pillow, tiles_match_pillow


@pytest.mark.parametrize("probe", [simplejpeg_matches_pillow, tiles_match_pillow])
def test_a_pillow_that_decodes_otherwise_is_noticed(probe, monkeypatch):
    assert probe()
    real = Image.open
    monkeypatch.setattr(Image, "open", lambda file: real(file).point(lambda level: level | 1))
    assert not probe.__wrapped__()
