from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.batches import Encoded, Packed
from tests.plain import rows_of


@given(st.lists(st.integers(1, 90), min_size=1, max_size=20), st.data())
def test_chunks_are_never_empty_and_keep_every_sequence_in_order(lengths, data):
    sequences = [Encoded([row] * length, (length - 1,)) for row, length in enumerate(lengths)]
    count = data.draw(st.integers(1, len(lengths)))
    chunks = Packed.of(sequences).split(count)
    assert len(chunks) == count
    assert all(chunks)
    assert [row for chunk in chunks for row in rows_of(chunk, chunk.ids)] == [
        s.ids for s in sequences
    ]
    assert [place + 1 for chunk in chunks for (place,) in chunk.readout] == lengths
