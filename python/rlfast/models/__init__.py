"""Models: a feature map, which means "linear in these features", or a network."""
