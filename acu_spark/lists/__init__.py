"""The stages that make the default lists: the items' signals, and the weights that blend them."""
