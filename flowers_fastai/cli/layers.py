"""`flowers layers`."""

from ..backbones.build import build_network
from ..settings.fields import Settings
from .printing import print_table


def print_layers(settings: Settings) -> None:
    """A row for each module that holds weights."""
    network = build_network(settings, classes=1)
    first = network.first_layer(settings.unfreeze_place)
    rows = [
        (
            layer.number,
            layer.name,
            type(layer.module).__name__,
            layer.group,
            "by class" if layer.group == "head" else f"{sum(weight.numel() for weight in layer.weights):,}",
            "trainable" if layer.number >= first else "frozen",
        )
        for layer in network.layers()
    ]
    print_table(("layer", "name", "type", "group", "weights", "in fine-tuning"), rows)
