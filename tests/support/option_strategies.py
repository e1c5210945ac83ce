"""Hypothesis strategies for valid option values."""

from hypothesis import strategies as st


@st.composite
def position_rows(draw):
    """Draw 2 to 6 rows of x y [z] in meters: distinct points of a 2 mm grid, within a 1 m cube."""
    coordinates = st.integers(-250, 250).map(lambda grid_index: grid_index / 500)
    dimension_count = draw(st.integers(2, 3))
    return draw(st.lists(st.tuples(*[coordinates] * dimension_count), min_size=2, max_size=6, unique=True))
