"""Read one parameter's value: where it ends, and what JSON it stands for."""
