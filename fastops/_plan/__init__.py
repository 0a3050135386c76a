"""What an op works with before there is data: arrays as layouts, and launches to make later."""
