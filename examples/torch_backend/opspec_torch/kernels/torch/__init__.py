"""PyTorch kernels. They only compute: a binding has checked their arguments."""
