"""Reading images, downloading, and the store of data sets and adversarial sets."""
