import pytest

from gemzsl import Recognizer


@pytest.fixture
def recognizer(model, state_location):
    with Recognizer.load(model, state=state_location) as loaded:
        yield loaded
