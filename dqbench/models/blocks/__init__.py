"""The parts that the architectures share. No forward pass loops over examples or waits for the device."""
