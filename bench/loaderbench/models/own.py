"""A model from the user's own class or function."""

from torch import nn

from loaderbench.own.paths import call, load


def own_model(path: str, shape: tuple[int, int, int], classes: int) -> nn.Module:
    channels = dict.fromkeys(("in_channels", "in_chans", "channels"), shape[0])
    counts = dict.fromkeys(("classes", "n_classes"), classes)
    model = call(load(path), usual={"num_classes": classes}, offered={"shape": shape} | channels | counts)
    if not isinstance(model, nn.Module):
        raise ValueError(f"It gave a {type(model).__name__}. Return a torch.nn.Module.")
    return model
