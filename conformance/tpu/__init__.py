"""`opspec tpu`: what the TPU's compiler makes of each op. Nothing here runs on a TPU."""
