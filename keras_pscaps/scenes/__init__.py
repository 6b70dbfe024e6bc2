"""The scenes that a detector trains on, made from photos with boxes or from cut-outs."""
