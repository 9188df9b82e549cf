"""What the mask costs on a live server: the parts of `hermes-xml bench`."""
