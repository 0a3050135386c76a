"""Mathematical functions of `Lanes`."""
