"""Trains the model as on a TPU: `python on_tensorflow.py FOLDER STEPS`. It resumes from the folder."""

import sys

import tensorflow as tf
from features import BATCH, DIMENSION, FEATURES, OPTIMIZER, batch

# On a TPU this is tf.tpu.experimental.embedding.TPUEmbedding. Nothing else differs.
from opspec.tensorflow import TPUEmbedding


def main(folder: str, steps: int) -> TPUEmbedding:
    tf.keras.utils.set_random_seed(0)
    embedding = TPUEmbedding(FEATURES, OPTIMIZER)
    embedding.build(per_replica_batch_size=BATCH)
    tower = tf.keras.Sequential([tf.keras.Input([2 * DIMENSION]), tf.keras.layers.Dense(DIMENSION)])
    optimizer = tf.keras.optimizers.Adam(0.01)
    optimizer.build(tower.trainable_variables)
    checkpoint = tf.train.Checkpoint(embedding=embedding, tower=tower, optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
    manager.restore_or_initialize()

    @tf.function
    def train(features: dict[str, tf.Tensor]) -> tf.Tensor:
        embedding.enqueue(features)
        found = embedding.dequeue()
        with tf.GradientTape() as tape:
            tape.watch(found)
            queries = tower(tf.concat([found["user"], found["history"]], 1))
            scores = tf.matmul(queries, found["video"], transpose_b=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(BATCH), scores)
            loss = tf.reduce_mean(losses)
        by_weights, by_activations = tape.gradient(loss, [tower.trainable_variables, found])
        optimizer.apply(by_weights, tower.trainable_variables)
        embedding.apply_gradients(by_activations)
        return loss

    for step in range(int(optimizer.iterations), steps):
        print(step, float(train(batch(step))), flush=True)
        if step % 10 == 9:
            manager.save()
    return embedding


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2])).save(f"{sys.argv[1]}/tables.npz")
