"""From a region and the values that it has met, to the code that runs it for such values."""
