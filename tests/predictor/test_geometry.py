import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from mlmodelscope import InputError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.geometry import Geometry, plan_geometry, region_windows
from mlmodelscope.predictor.images import resample

SIDES = st.integers(16, 96)
MODES = st.one_of(
    st.builds(
        InputParameters,
        dimensions=st.tuples(st.just(3), SIDES, SIDES),
        resize=st.sampled_from(["stretch", "letterbox", "center_crop"]),
    ),
    st.builds(
        InputParameters, dimensions=st.just((3, 32, 32)), resize=st.just("center_crop"), shorter_side=SIDES
    ),
    st.builds(InputParameters, max_dimension=SIDES),
    st.builds(InputParameters, min_dimension=SIDES),
)


@st.composite
def placements(draw, largest):
    """A way of resizing, and the crop and the step by which some region of some image goes through it."""
    source = draw(st.tuples(st.integers(1, largest), st.integers(1, largest)))
    left, top = (draw(st.integers(0, side - 1)) for side in source)
    window = left, top, draw(st.integers(left + 1, source[0])), draw(st.integers(top + 1, source[1]))
    crop, parameters = Geometry.unscaled(source, draw(st.sampled_from([None, window]))), draw(MODES)
    return parameters, crop, plan_geometry(crop.network_size, parameters)


@given(placements(16384), st.lists(st.tuples(*[st.floats(-100, 17000)] * 4), min_size=1, max_size=4))
def test_boxes_and_points_come_back_exactly(placement, boxes):
    _, crop, step = placement
    geometry = crop.then(step)
    for shapes in np.array(boxes), np.reshape(boxes, (-1, 2, 2)):
        placed = (shapes.reshape(-1, 2) - geometry.region[:2]) * geometry.scale + geometry.offset
        np.testing.assert_allclose(geometry.to_source(placed.reshape(shapes.shape)), shapes, atol=1e-7)
    assert all(isinstance(value, int) for value in (*geometry.offset, *geometry.scaled_size))


@given(placements(200))
def test_the_inverse_finds_the_pixel_that_pillow_put_there(placement):
    parameters, crop, step = placement
    geometry = crop.then(step)
    width, height = crop.source_size
    xs, ys = np.meshgrid(range(width), range(height))
    source = Image.fromarray(np.dstack([xs, ys, xs * 0]).astype(np.uint8))
    tensor = resample(
        source.crop(crop.region), step, parameters.model_copy(update={"interpolation": "nearest"})
    )
    rows, columns = np.nonzero(tensor[..., 2] == 0)
    centres = geometry.to_source(np.stack([columns, rows], -1) + 0.5)
    assert len(rows)
    assert np.abs(tensor[rows, columns, :2] + 0.5 - centres).max() <= 0.5 + 1e-3

    left, top, right, bottom = geometry.seen_window
    for channel, wanted in enumerate((xs, ys)):
        back = geometry.mask_to_source(tensor[..., channel]).astype(int)
        half_a_cell = 0.5 / geometry.scale[channel]
        assert np.abs(back - wanted[top:bottom, left:right]).max(initial=0) <= half_a_cell + 0.5 + 1e-3
    assert not geometry.mask_to_source(tensor[..., 2]).any()


@pytest.mark.parametrize(
    ("source", "parameters", "network", "scaled", "offset"),
    [
        ((810, 1080), {"dimensions": (3, 640, 640), "resize": "letterbox"}, (640, 640), (480, 640), (80, 0)),
        ((640, 427), {"dimensions": (3, 640, 640), "resize": "letterbox"}, (640, 640), (640, 427), (0, 106)),
        (
            (500, 375),
            {"dimensions": (3, 224, 224), "resize": "center_crop", "shorter_side": 256},
            (224, 224),
            (341, 256),
            (-58, -16),
        ),
        ((500, 375), {"max_dimension": 513}, (513, 385), (513, 385), (0, 0)),
        ((500, 375), {"dimensions": (3, 300, 400)}, (400, 300), (400, 300), (0, 0)),
    ],
)
def test_known_placements(source, parameters, network, scaled, offset):
    geometry = plan_geometry(source, InputParameters(**parameters))
    assert (geometry.network_size, geometry.scaled_size, geometry.offset) == (network, scaled, offset)


def test_regions_become_whole_pixels_inside_the_image():
    assert region_windows([[-5, 1.2, 30.7, 400]], (100, 50)) == [(0, 1, 31, 50)]


@pytest.mark.parametrize(
    "regions",
    [
        [],
        [1, 2, 3, 4],
        [[1, 2, 3]],
        [[5, 5, 5, 9]],
        [[9, 9, 2, 2]],
        [[200, 0, 300, 9]],
        [[0, 0, np.nan, 1]],
        "all",
    ],
)
def test_unusable_regions_are_the_callers_fault(regions):
    with pytest.raises(InputError, match="region"):
        region_windows(regions, (100, 50))


@pytest.mark.parametrize(
    ("rounding", "starts"),
    [("even", [-2, -1, -1, 0, 0, 0, 1, 2, 2, 2]), ("down", [-2, -2, -1, -1, 0, 0, 1, 1, 2, 2])],
    ids=["torchvision", "transformers"],
)
def test_a_crop_starts_where_each_librarys_center_crop_does(rounding, starts):
    crop = InputParameters(dimensions=(3, 8, 8), resize="center_crop", shorter_side=4, crop_rounding=rounding)
    assert [-plan_geometry((width, 4), crop).offset[0] for width in range(4, 14)] == starts
