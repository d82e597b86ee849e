"""What release 0.1.0 wrote and offered. Later code may add to it, and must not break it."""
