import pytest


@pytest.fixture(autouse=True)
def _figures_off_screen():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")
