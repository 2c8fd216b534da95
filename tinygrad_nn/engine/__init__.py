"""The graph and its gradients. Read `node`, `tensor` and `sweep`, in that order."""
