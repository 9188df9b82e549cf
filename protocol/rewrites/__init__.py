"""What the server changes in a request so that the model reads what the client sent. `table` lists it all."""
