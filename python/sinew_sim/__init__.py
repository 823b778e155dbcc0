"""The simulator's side of `sinew eval` and `sinew dataset record`. It is no public interface."""
