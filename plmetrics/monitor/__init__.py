"""Rules on a deployed model, and the verdict on its latest slice."""
