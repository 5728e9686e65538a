"""Batches from TensorFlow ops alone: shards are read front to back, and what the index knows travels as constants."""
