"""Streams batches from shards, with tf.data."""
