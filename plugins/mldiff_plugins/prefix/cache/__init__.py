"""What each serving engine would reuse."""
