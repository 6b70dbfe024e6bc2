"""Training a detector: from boxes, from cut-outs, or by teaching an earlier run."""
