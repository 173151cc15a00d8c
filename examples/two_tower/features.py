"""The tables, features and made-up batches of a two-tower retrieval model, in TensorFlow's terms."""

import numpy as np
import tensorflow as tf

api = tf.tpu.experimental.embedding
BATCH, USERS, VIDEOS, DIMENSION = 64, 200, 100, 16

users = api.TableConfig(USERS, DIMENSION, name="users")
videos = api.TableConfig(VIDEOS, DIMENSION, combiner="mean", name="videos")
FEATURES = {
    "history": api.FeatureConfig(videos),
    "user": api.FeatureConfig(users),
    "video": api.FeatureConfig(videos),
}
OPTIMIZER = api.Adagrad(0.5)


def batch(step: int) -> dict[str, object]:
    """Return the same ids for a step in every run. Each user watches videos of one of ten kinds."""
    rng = np.random.default_rng(step)
    user = rng.integers(USERS, size=BATCH)

    def liked(by: np.ndarray) -> np.ndarray:
        return by % 10 + 10 * rng.integers(VIDEOS // 10, size=len(by))

    counts = rng.integers(5, size=BATCH)
    return {
        "history": tf.RaggedTensor.from_row_lengths(liked(user.repeat(counts)), counts),
        "user": tf.constant(user),
        "video": tf.constant(liked(user)),
    }
