"""Settings, training examples, the one loop, and the choices made on dev."""
