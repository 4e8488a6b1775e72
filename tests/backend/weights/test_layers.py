import pytest

from runglass.backend.weights.layers import layer_grid


def test_the_first_number_in_a_name_is_the_layer():
    names = [
        "m.layers.10.up.weight",
        "m.layers.2.up.weight",
        "m.layers.2.experts.3.weight",
        "conv1",
    ]
    grid = layer_grid(names)
    assert (grid.modules, grid.layers, grid.others) == (["experts.3", "up"], [2, 10], 1)
    matrix = grid.matrix({name: position for position, name in enumerate(names)})
    assert [[matrix.value(r, c) for c in (0, 1)] for r in (0, 1)] == [[2, None], [1, 0]]


@pytest.mark.parametrize(
    ("names", "modules"),
    [
        (["t5.encoder.0.q.weight", "t5.decoder.0.q.weight"], ["decoder.q", "encoder.q"]),
        (["0.weight", "0.bias"], ["bias", "weight"]),
        (["h.0.weight"], ["weight"]),
    ],
)
def test_labels_keep_what_tells_modules_apart(names, modules):
    assert layer_grid(names).modules == modules


def test_names_without_layers_make_no_grid():
    assert layer_grid(["conv1.weight"]) is None
