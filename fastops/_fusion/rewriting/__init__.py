"""From a function to its twin. Nothing here looks at the arguments of a call."""
