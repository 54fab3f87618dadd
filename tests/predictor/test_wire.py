import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

from mlmodelscope.worker import wire

ANY_ARRAY = arrays.arrays(
    arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0),
)


def frame_of(message):
    return b"".join(wire.Encoder().encode(message))


def through_the_wire(message):
    return wire.Decoder().read(io.BytesIO(frame_of(message)))


@given(ANY_ARRAY, ANY_ARRAY)
def test_arrays_cross_unchanged(first, second):
    received = through_the_wire({"pair": [first.T, b"abc", second]})["pair"]
    np.testing.assert_array_equal(received[0], first.T, strict=True)
    assert received[1] == b"abc"
    np.testing.assert_array_equal(received[2], second, strict=True)


@given(st.lists(ANY_ARRAY, max_size=4), st.integers(1, 300))
def test_a_stream_may_arrive_in_any_pieces(sent, step):
    stream, decoder = b"".join(map(frame_of, sent)), wire.Decoder()
    received = [each for at in range(0, len(stream), step) for each in decoder.feed(stream[at : at + step])]
    for given_array, expected in zip(received, sent, strict=True):
        np.testing.assert_array_equal(given_array, expected, strict=True)
        assert given_array.flags.aligned and given_array.flags.writeable


def test_text_arrays_and_scalars_cross():
    text, number = through_the_wire([np.array([["é", "b"]]), np.float32(0.5)])
    assert (text.tolist(), number) == ([["é", "b"]], 0.5)


def test_a_cut_frame_is_the_end_of_the_stream():
    with pytest.raises(EOFError):
        wire.Decoder().read(io.BytesIO(frame_of(np.ones(8))[:-1]))


def test_a_frame_past_the_limit_is_refused_before_it_is_read():
    with pytest.raises(ValueError, match="past the limit"):
        wire.Decoder().feed(wire.HEADER.pack(bytes(16), 0, 1 << 60))
