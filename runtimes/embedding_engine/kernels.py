"""The engine's methods under the names of the ops, for each backend's kernel module to take over."""

from opspec.runtimes.embedding_engine.engine import Engine

configure_tpu_embedding = Engine.configure
is_tpu_embedding_initialized = Engine.is_initialized

enqueue_tpu_embedding_ragged_tensor_batch = Engine.enqueue
dynamic_enqueue_tpu_embedding_ragged_tensor_batch = Engine.enqueue

xla_recv_tpu_embedding_deduplication_data = Engine.receive_data
xla_recv_tpu_embedding_activations = Engine.activations
xla_send_tpu_embedding_gradients = Engine.train
recv_tpu_embedding_activations = Engine.receive_activations
send_tpu_embedding_gradients = Engine.send_gradients

load_tpu_embedding_stochastic_gradient_descent_parameters = Engine.load
load_tpu_embedding_adagrad_parameters = Engine.load
load_tpu_embedding_adam_parameters = Engine.load
load_tpu_embedding_ftrl_parameters = Engine.load

retrieve_tpu_embedding_stochastic_gradient_descent_parameters = Engine.retrieve
retrieve_tpu_embedding_adagrad_parameters = Engine.retrieve
retrieve_tpu_embedding_adam_parameters = Engine.retrieve
retrieve_tpu_embedding_ftrl_parameters = Engine.retrieve
