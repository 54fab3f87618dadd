import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from mlmodelscope.worker import wire

ANY_ARRAY = arrays.arrays(
    arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0),
)


def through_the_wire(message):
    return wire.receive(io.BytesIO(b"".join(wire.encode(message))))


@given(ANY_ARRAY, ANY_ARRAY)
def test_arrays_cross_unchanged(first, second):
    received = through_the_wire({"pair": [first.T, b"abc", second]})["pair"]
    np.testing.assert_array_equal(received[0], first.T, strict=True)
    assert received[1] == b"abc"
    np.testing.assert_array_equal(received[2], second, strict=True)


def test_text_arrays_and_scalars_cross():
    text, number = through_the_wire([np.array([["é", "b"]]), np.float32(0.5)])
    assert (text.tolist(), number) == ([["é", "b"]], 0.5)


def test_a_cut_frame_is_the_end_of_the_stream():
    with pytest.raises(EOFError):
        wire.receive(io.BytesIO(b"".join(wire.encode(np.ones(8)))[:-1]))


def test_a_frame_past_the_limit_is_refused_before_it_is_read():
    with pytest.raises(ValueError, match="past the limit"):
        wire.receive(io.BytesIO(wire.HEADER.pack(bytes(8), 0, 1 << 60)))
