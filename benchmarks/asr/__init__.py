"""Batches for recognition: fbank or Whisper's mel, with tokens."""
