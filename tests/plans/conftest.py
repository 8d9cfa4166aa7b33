import pytest

from tests.plans.making import make_the_named_file


@pytest.fixture(autouse=True)
def task_agent(model):
    model.task = make_the_named_file
