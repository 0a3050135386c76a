"""Finding elements: under a mask, in a set, or in a sorted sequence."""
